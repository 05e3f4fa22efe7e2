"""The lines of a text file."""

import re

import numpy as np

from restive._runtime.pieces import in_pieces

_LF, _CR = b"\n\r"
_FENCE = re.compile(rb"(?<=[\r\n])```\s*\Z")
_PIECE = 1 << 18


def without_closing_fence(content: bytes) -> bytes:
    """A table copied out of Markdown ends with a line of backticks, which is no unit."""
    fence = _FENCE.search(content, max(len(content) - 100, 0))
    return content[: fence.start()] if fence else content


def with_known_line_ends(content: bytes) -> tuple[bytes, int]:
    """The text with no line end but LF and CRLF, as Polars needs, and its number of lines."""
    text = np.frombuffer(content, dtype=np.uint8)
    has_returns = b"\r" in content

    def count(piece: slice) -> tuple[int, bool]:
        this, following = text[piece], text[1:][piece]
        has_lone = has_returns and bool(((this == _CR) & (following != _LF)).any())
        return int(np.count_nonzero(this == _LF)), has_lone

    # The last byte ends the last line, whatever it is.
    counts = in_pieces(count, max(len(text) - 1, 0), length=_PIECE, work_each=0.2)
    if any(has_lone for _, has_lone in counts):
        return with_known_line_ends(content.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    return content, 1 + sum(breaks for breaks, _ in counts)
