"""A table's path, with what is needed to open it. Nothing heavy is imported here."""

import os
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class TableFile:
    """A path that carries its sheet and its encoding through code that only passes it on."""

    path: str
    sheet: str | None = None
    encoding: str | None = None

    def __fspath__(self) -> str:
        return self.path

    @staticmethod
    def of(source: Any, sheet: str | None = None, encoding: str | None = None) -> "TableFile":
        """Read book.xlsx#Calls as a sheet of a workbook, unless a file has that very name."""
        if isinstance(source, TableFile):
            return source
        path = os.fsdecode(source)
        if not _exists(path):
            for at in range(len(path)):
                if path[at] == "#" and _exists(path[:at]):
                    return TableFile(path[:at], sheet or path[at + 1 :], encoding)
        return TableFile(path, sheet, encoding)


def opened_with(source: Any, encoding: str | None, sheet: str | None = None) -> Any:
    """A path with these settings. Anything else, such as a frame, is left as it is."""
    is_path = isinstance(source, str | os.PathLike)
    return TableFile.of(source, sheet, encoding) if is_path else source


def _exists(path: str) -> bool:
    return os.path.isfile(os.path.expanduser(path))  # noqa: PTH111, PTH113 (pathlib can raise)
