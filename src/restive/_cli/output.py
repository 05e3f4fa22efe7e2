"""Where results go: a file, a pipe or the terminal."""

import contextlib
import errno
import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from restive._cli.messages import say, say_notes, status
from restive._runtime.errors import InputError
from restive._runtime.progress import doing
from restive._runtime.writing import OTHER_FORMATS, check_writable, own_stream, write_whole

if TYPE_CHECKING:
    import polars as pl

    from restive._report.report import Report

_MOST_TERMINAL_ROWS = 200
_RUNNERS_UP = 5
_NOT_PAGES = (*OTHER_FORMATS, ".csv", ".docx", ".json", ".pdf", ".xlsx")


@dataclass(frozen=True)
class Output:
    """The `-o`, `--json` and `--report` options. No path, or `-`, is standard output."""

    path: str | None
    json: bool
    report: str | None = None

    @property
    def is_standard(self) -> bool:
        return self.path is None or self.path == "-" or own_stream(self.path) == 1

    def check(self, inputs: Iterable[str | None]) -> None:
        """Refuse, before any work, a path that is hopeless or is one of the command's inputs."""
        sources = list(filter(None, inputs))
        if self.path is not None and self.path != "-":
            _check_target("-o", self.path, sources)
        if self.report is None:
            return
        _check_target("--report", self.report, sources)
        if (suffix := Path(self.report).suffix.lower()) in _NOT_PAGES:
            raise InputError(
                f"--report {self.report}: the report is a web page, not {suffix}. "
                "End the name with .html."
            )
        shares_stream = self.is_standard and own_stream(self.report) == 1
        shares_file = self.path and os.path.realpath(self.path) == os.path.realpath(self.report)
        if self.report == "-" or shares_stream or shares_file:
            raise InputError(
                f"--report {self.report} needs a file of its own, apart from the table. "
                "Name one, as in --report report.html."
            )

    def save(self, page: "Report") -> None:
        assert self.report is not None
        page.save(self.report)
        say(f"Wrote the report to {self.report}.")

    def check_binary(self, content: str, example: str) -> None:
        if (self.path or "").lower().endswith((".csv", ".tsv", ".xlsx", ".parquet")):
            raise InputError(
                f"-o {self.path} would hold a binary {content}, not a table. "
                f"Name it as in {example}."
            )

    def write(self, content: bytes) -> None:
        if self.is_standard:
            status.end()
        if self.path is not None and self.path != "-":
            write_whole(self.path, content)
        elif sys.stdout is None:
            raise OSError(errno.EBADF, "Standard output is closed")
        else:
            unwritten = memoryview(content)
            while unwritten:  # under `python -u`, a write may be partial
                unwritten = unwritten[sys.stdout.buffer.write(unwritten) :]
            sys.stdout.buffer.flush()

    @doing("Writing the results")
    def show(
        self,
        name: str,
        table: "pl.DataFrame",
        facts: Mapping[str, object],
        *,
        chosen: int | None = None,
    ) -> None:
        """Give out a table. In JSON it is called `name`, and `facts` go with it."""
        from restive._cli.terminal import print_table
        from restive._display.formats import encoded

        if self.path is not None or self.json or not on_terminal():
            content, warnings = encoded(self.path or "", name, table, facts, wants_json=self.json)
            self.write(content)
            say_notes([] if self.is_standard else warnings)
        else:
            status.end()
            wanted = len(table) if chosen is None else chosen + _RUNNERS_UP
            shown = table.head(min(wanted, _MOST_TERMINAL_ROWS))
            print_table(shown, chosen=chosen)
            if len(shown) < len(table):
                say(f"Showing {len(shown):,} of {len(table):,} rows. For all, add > {name}.csv")
        if not self.is_standard:
            say(f"Wrote {len(table):,} row{'' if len(table) == 1 else 's'} to {self.path}.")


def _check_target(flag: str, path: str, sources: Iterable[str]) -> None:
    check_writable(path)
    if not Path(path).is_file():
        return
    for source in sources:
        with contextlib.suppress(OSError):  # whatever reads an absent input reports it
            found = os.fstat(0) if source == "-" else Path(source).stat()
            if os.path.samestat(found, Path(path).stat()):
                raise InputError(
                    f"{flag} {path} would overwrite the input {source}. Choose another name."
                )


def on_terminal() -> bool:
    return sys.stdout is not None and sys.stdout.isatty()
