"""From a text file's bytes to lines of UTF-8."""

import codecs
import json
import re
from collections import deque

import numpy as np
import polars as pl

from restive._runtime.errors import InputError
from restive._runtime.pieces import in_pieces
from restive._runtime.wording import quoted

_PIECE = 1 << 16
_SCANNED_PIECE = 1 << 18
_LF, _CR = b"\n\r"
_FENCE = re.compile(rb"(?<=[\r\n])```\s*\Z")
_CONTROL = re.compile(r"[\x01-\x08\x10-\x19\x1c-\x1e]")
_CURE = (
    "Name its encoding with the encoding option, such as cp1251 (Cyrillic), cp932 (Japanese), "
    "gbk (Chinese) or cp1252 (Western), or save it as UTF-8."
)
# What other scripts become in Windows-1252: runs of accents, or signs that no name holds.
_GARBLED = (
    r"[^\x00-\x7f\xa0]{3}|^[^A-Za-z]*[^\x00-\x7f\xa0]{2}[^A-Za-z]*$|[ÂÃ][\xa1-\xbf]"
    r"|[\ufffd\u0192\u201a\u2020\u2021\u02c6\u2030\u2039\u02dc\u203a\xa4\xa6\xa8\xac\xaf\xb8]"
)


def as_utf8(content: bytes, name: str, encoding: str | None) -> tuple[bytes, bool]:
    """The text, and whether Windows-1252 was assumed. `encoding` is for what is not Unicode.

    Statistical detectors are of no use here: a table has too few words, and they take its
    Windows-1252 for Big5 and its UTF-8 for Windows-1252.
    """
    try:
        unicode = json.detect_encoding(content)
        if unicode not in ("utf-8", "utf-8-sig"):
            return content.decode(unicode).encode(), False
        if content.isascii():
            return content, False
        # In pieces, since the text of a large file would be a large copy that nothing needs.
        pieces = (content[at : at + _PIECE] for at in range(0, len(content), _PIECE))
        deque(codecs.iterdecode(pieces, unicode), maxlen=0)
        return content, False
    except UnicodeDecodeError:
        pass
    try:
        text = content.decode(encoding or "cp1252", "strict" if encoding else "replace")
        return text.encode(), encoding is None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(f"{name}, line {line}: this is not {encoding} text. {_CURE}") from None


def is_binary(head: bytes) -> bool:
    """Whether a file starts with zeros alone, or with more control characters than text has."""
    text = head.decode(json.detect_encoding(head), "replace")
    return 20 * len(_CONTROL.findall(text)) > len(text) or set(text) == {"\0"}


def checked_encoding(encoding: object) -> str | None:
    if encoding is None:
        return None
    try:
        "a".encode(str(encoding))
    except (LookupError, ValueError):
        raise InputError(f"There is no encoding {quoted(encoding)}. {_CURE}") from None
    return str(encoding)


def garbled(texts: pl.Series) -> str | None:
    """One of the texts that shows Windows-1252 to have been the wrong guess, if many do."""
    texts = texts.unique(maintain_order=True).cast(pl.String)
    accented = texts.filter(texts.str.contains(r"[^\x00-\x7f]"))
    odd = accented.filter(accented.str.contains(_GARBLED))
    return str(odd[0]) if 3 * len(odd) > len(accented) else None


def unknown_encoding(text: str) -> str:
    return f"the file is not Unicode, and in Windows-1252 it reads {quoted(text)}. {_CURE}"


def as_lines(content: bytes) -> tuple[bytes, int]:
    """The text with no line end but LF and CRLF, as Polars needs, and its number of lines."""
    # A table copied out of Markdown ends with a line of backticks, which is no unit.
    if fence := _FENCE.search(content, max(len(content) - 100, 0)):
        content = content[: fence.start()]
    text = np.frombuffer(content, dtype=np.uint8)
    has_returns = b"\r" in content

    def count(piece: slice) -> tuple[int, bool]:
        this, following = text[piece], text[1:][piece]
        has_lone = has_returns and bool(((this == _CR) & (following != _LF)).any())
        return int(np.count_nonzero(this == _LF)), has_lone

    # The last byte ends the last line, whatever it is.
    counts = in_pieces(count, max(len(text) - 1, 0), length=_SCANNED_PIECE, work_each=0.2)
    if any(has_lone for _, has_lone in counts):
        return as_lines(content.replace(b"\r\n", b"\n").replace(b"\r", b"\n"))
    return content, 1 + sum(breaks for breaks, _ in counts)
