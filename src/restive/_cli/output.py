"""Where results go: a file, a pipe or the terminal."""

import contextlib
import errno
import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from restive._cli.messages import say
from restive._model.errors import InputError
from restive._tasks.writing import check_writable, own_stream, write_whole

if TYPE_CHECKING:
    import polars as pl

_MOST_TERMINAL_ROWS = 200
_RUNNERS_UP = 5
_OTHER_FORMATS = (".ods", ".parquet", ".restive", ".tsv", ".xls", ".xlsx")


@dataclass(frozen=True)
class Output:
    """The `-o` and `--json` options. No path, or `-`, is standard output."""

    path: str | None
    json: bool

    @property
    def is_standard(self) -> bool:
        return self.path is None or self.path == "-" or own_stream(self.path) == 1

    def check(self, inputs: Iterable[str | None]) -> None:
        """Refuse, before any work, a path that is hopeless or is one of the command's inputs."""
        if self.path is None or self.path == "-":
            return
        check_writable(self.path)
        if not Path(self.path).is_file():
            return
        for source in filter(None, inputs):
            with contextlib.suppress(OSError):  # whatever reads an absent input reports it
                status = os.fstat(0) if source == "-" else Path(source).stat()
                if os.path.samestat(status, Path(self.path).stat()):
                    raise InputError(
                        f"-o {self.path} would overwrite the input {source}. Choose another name."
                    )

    def check_binary(self, content: str, example: str) -> None:
        if (self.path or "").lower().endswith((".csv", ".tsv", ".xlsx", ".parquet")):
            raise InputError(
                f"-o {self.path} would hold a binary {content}, not a table. "
                f"Name it as in {example}."
            )

    def write(self, content: bytes) -> None:
        if self.path is not None and self.path != "-":
            write_whole(self.path, content)
        elif sys.stdout is None:
            raise OSError(errno.EBADF, "Standard output is closed")
        else:
            unwritten = memoryview(content)
            while unwritten:  # under `python -u`, a write may be partial
                unwritten = unwritten[sys.stdout.buffer.write(unwritten) :]
            sys.stdout.buffer.flush()

    def show(
        self,
        name: str,
        table: "pl.DataFrame",
        facts: Mapping[str, object],
        *,
        chosen: int | None = None,
    ) -> None:
        """Give out a table. In JSON it is called `name`, and `facts` go with it."""
        from restive._cli import formats

        suffix = Path(self.path or "").suffix.lower()
        if suffix in _OTHER_FORMATS:
            raise InputError(
                f"-o {self.path}: results are written as CSV or JSON, not as {suffix}. "
                "End the name with .csv or .json."
            )
        if self.json or suffix == ".json":
            self.write(formats.as_json(facts, name, table))
        elif self.path is not None or not on_terminal():
            self.write(formats.as_csv(table))
        else:
            wanted = len(table) if chosen is None else chosen + _RUNNERS_UP
            shown = table.head(min(wanted, _MOST_TERMINAL_ROWS))
            formats.print_table(shown, chosen=chosen)
            if len(shown) < len(table):
                say(f"Showing {len(shown):,} of {len(table):,} rows. For all, add > {name}.csv")
        if not self.is_standard:
            say(f"Wrote {len(table):,} row{'' if len(table) == 1 else 's'} to {self.path}.")


def on_terminal() -> bool:
    return sys.stdout is not None and sys.stdout.isatty()
