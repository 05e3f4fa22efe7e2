"""All the columns of a file, a sheet or a frame, before any is given a role."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field

import polars as pl

from restive._data.formats.header import Keep, Wanted, kept_columns, locate
from restive._data.formats.table import SPACES, Table, is_encoded
from restive._runtime import limits
from restive._runtime.arrays import Ints
from restive._runtime.errors import InputError
from restive._runtime.wording import quoted

_FIRST_DAY, _END_DAY = -719_162, 2_932_897  # the years 1 and 10000, in days since 1970
_TICKS_A_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def check_shape(name: str, rows: int, columns: int) -> None:
    cure = "Give only the recent periods, or a part of the units."
    limits.check_size(f"{name} has", rows, "rows", limits.MOST_ROWS, cure)
    cure = "Give a row for each unit and period, and check the file's line ends."
    limits.check_size(f"{name} has", columns, "columns", limits.MOST_COLUMNS, cure)


def enum_orders(frame: pl.DataFrame) -> dict[int, list[str]]:
    types = enumerate(frame.dtypes)
    return {at: dtype.categories.to_list() for at, dtype in types if isinstance(dtype, pl.Enum)}


@dataclass(frozen=True, eq=False)
class Grid:
    """A header and the cells below it. Other attributes are as in `Table`.

    Attributes:
        place: What messages call the header.
        fetch: Gives a column by its position, so that unwanted ones need not be read.
        fetch_typed: Gives it in its own type, where `fetch` gives text.
        above: The row above the header, which may be the first half of it.
        book, sheet: In a workbook, its name and the sheet's.
        orders: The levels of each ordered categorical, by its position.
    """

    name: str
    place: str
    header: Sequence[str]
    fetch: Callable[[int], pl.Series]
    row_word: str
    row_numbers: "range | Ints"
    above: Sequence[str] = ()
    book: str = ""
    sheet: str = ""
    foreign_numbers: bool = False
    encoding_is_guessed: bool = False
    notes: tuple[str, ...] = ()
    fetch_typed: Callable[[int], pl.Series] | None = None
    orders: Mapping[int, Sequence[str]] = field(default_factory=dict)

    def column(self, index: int, *, may_last: bool = False) -> pl.Series:
        """A column as text, which may be encoded, or as numbers or dates.

        With `may_last`, durations are taken too, and spelled out.
        """
        cells = self.fetch(index)
        if isinstance(cells.dtype, pl.BaseExtension):
            cells = cells.ext.storage()
        if may_last and cells.dtype == pl.Duration:
            return cells.dt.total_seconds(fractional=True).round(3).cast(pl.String) + " seconds"
        if cells.dtype.is_nested() or cells.dtype in (pl.Object, pl.Binary, pl.Duration):
            raise InputError(
                f"{self.name}: column {quoted(self.header[index])} holds "
                f"{cells.dtype.base_type()} values. Convert it to text, numbers or dates."
            )
        if cells.dtype.is_temporal():
            self._check_calendar(index, cells)
        is_plain = cells.dtype.is_numeric() or cells.dtype.is_temporal() or is_encoded(cells)
        return cells if is_plain else cells.cast(pl.String)

    def table(
        self, wanted: Mapping[str, Wanted], keep: Keep = (), taken: Collection[int] = ()
    ) -> Table:
        """The columns at the positions `taken` have a use already."""
        positions = locate(self.place, self.header, wanted)
        header, used = [name.strip() for name in self.header], {*positions.values(), *taken}
        spare = {at: name for at, name in enumerate(header) if name and at not in used}
        kept = locate(self.place, header, kept_columns(keep, spare.values())).values()
        return Table(
            self.name,
            pl.DataFrame(
                {
                    role: self.column(index, may_last=role == "period")
                    for role, index in positions.items()
                }
            ),
            {role: header[index] for role, index in positions.items()},
            self.row_word,
            self.row_numbers,
            self.foreign_numbers,
            (*self.notes, *self._eligibility_notes(wanted, positions)),
            other=pl.DataFrame({header[at]: self._kept(at) for at in kept}),
            unused=tuple(name for at, name in spare.items() if at not in kept),
            orders={role: self.orders[at] for role, at in positions.items() if at in self.orders},
        )

    def _kept(self, index: int) -> pl.Series:
        """A column in its own type. Text loses its padding, and is null where blank."""
        cells = (self.fetch_typed or self.fetch)(index)
        if cells.dtype == pl.String or is_encoded(cells):
            return cells.cast(pl.String).str.strip_chars(SPACES).replace("", None)
        return cells

    def _check_calendar(self, index: int, cells: pl.Series) -> None:
        """Polars stores any count as a date, and panics when it comes to write one."""
        first, end, ticks = _FIRST_DAY, _END_DAY, 1
        if isinstance(cells.dtype, pl.Datetime):
            ticks, margin = _TICKS_A_DAY[cells.dtype.time_unit], cells.dtype.time_zone is not None
            first, end = first + margin, end - margin
        elif cells.dtype == pl.Time:
            first, end, ticks = 0, 1, _TICKS_A_DAY["ns"]
        days = cells.to_physical() // ticks
        for row in ((days < first) | (days >= end)).arg_true().head(1):
            raise InputError(
                f"{self.name}, {self.row_word} {self.row_numbers[row]}: the time in column "
                f"{quoted(self.header[index])} is outside the years 1 to 9999. Check whether it "
                "was converted from seconds, milliseconds or days."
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
