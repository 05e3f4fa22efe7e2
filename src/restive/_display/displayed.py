"""One way for every result to become a data frame, a plot or a notebook's cell.

Results inherit from this, so it imports nothing heavy until a method is called.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from restive._runtime.errors import require
from restive._runtime.wording import printable

if TYPE_CHECKING:
    import polars as pl
    from matplotlib.figure import Figure

    from restive._display.charts import Chart


class View(NamedTuple):
    """What there is to show of a result. Each part is made only if it is asked for."""

    caption: str
    table: Callable[[], "pl.DataFrame"]
    charts: Callable[[], Sequence["Chart"]]
    notes: Sequence[str] = ()
    left_off: str = ""
    """What the charts do not show, if they cannot show everything."""


class Displayed(ABC):
    @abstractmethod
    def _view(self) -> View: ...

    def to_polars(self) -> "pl.DataFrame":
        """The result as a Polars data frame."""
        return self._view().table()

    def to_pandas(self) -> Any:
        """The result as a pandas data frame. This needs pandas, but not PyArrow."""
        require("pandas", extra="pandas", feature="to_pandas")
        columns = {column.name: column.to_numpy() for column in self.to_polars()}
        return import_module("pandas").DataFrame(columns)

    def plot(self) -> "Figure":
        """The result as a Matplotlib figure."""
        require("matplotlib", extra="plot", feature="Plotting")
        from restive._display.plotting import plot

        view = self._view()
        return plot(view.charts(), view.left_off)

    def __repr__(self) -> str:
        view = self._view()
        return printable("\n".join((view.caption, *(f"Note: {note}" for note in view.notes))))

    def _repr_html_(self) -> str:
        from restive._display.notebook import as_html

        view = self._view()
        return as_html(view.caption, view.table(), view.notes)
