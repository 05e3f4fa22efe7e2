"""All the columns of a file, a sheet or a frame, before any is given a role."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import polars as pl

from restive._kernels.arrays import Ints
from restive._model.errors import InputError
from restive._model.wording import quoted
from restive._tasks.logs.header import Wanted, locate
from restive._tasks.logs.table import Table, is_encoded


@dataclass(frozen=True, eq=False)
class Grid:
    """A header and the cells below it. Other attributes are as in `Table`.

    Attributes:
        place: What messages call the header.
        fetch: Gives a column by its position, so that unwanted ones need not be read.
        above: The row above the header, which may be the first half of it.
        sheet: The sheet's name, in a workbook.
    """

    name: str
    place: str
    header: Sequence[str]
    fetch: Callable[[int], pl.Series]
    row_word: str
    row_numbers: "range | Ints"
    above: Sequence[str] = ()
    sheet: str = ""
    foreign_numbers: bool = False
    encoding_is_guessed: bool = False
    notes: tuple[str, ...] = ()

    def column(self, index: int) -> pl.Series:
        """A column as text, which may be encoded, or as numbers or dates."""
        cells = self.fetch(index)
        if isinstance(cells.dtype, pl.BaseExtension):  # pandas stores its periods as a count
            cells = cells.ext.storage()
        if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
            raise InputError(
                f"{self.name}: column {quoted(self.header[index])} holds "
                f"{cells.dtype.base_type()} values. Convert it to text, numbers or dates."
            )
        is_plain = cells.dtype.is_numeric() or cells.dtype.is_temporal() or is_encoded(cells)
        return cells if is_plain else cells.cast(pl.String)

    def table(self, wanted: Mapping[str, Wanted]) -> Table:
        positions = locate(self.place, self.header, wanted)
        return Table(
            self.name,
            pl.DataFrame({role: self.column(index) for role, index in positions.items()}),
            {role: self.header[index].strip() for role, index in positions.items()},
            self.row_word,
            self.row_numbers,
            self.foreign_numbers,
            (*self.notes, *self._eligibility_notes(wanted, positions)),
        )

    def _eligibility_notes(
        self, wanted: Mapping[str, Wanted], positions: Mapping[str, int]
    ) -> list[str]:
        """The column is optional, so under another name it would be ignored in silence."""
        if "eligible" not in wanted or "eligible" in positions:
            return []
        return [
            f"Column {quoted(name)} of {self.name} was not used. If it says who may be acted on, "
            'call it "eligible", or name it with the eligible option.'
            for at, name in enumerate(self.header)
            if "eligib" in name.casefold() and at not in positions.values()
        ][:1]
