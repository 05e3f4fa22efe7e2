"""How numbers become places and colours, in every chart and medium."""

import math
from bisect import bisect
from typing import NamedTuple

BLUE, ORANGE, INK = "#1763a6", "#d08a4e", "#1c2530"
# Each series has a colour, and the lengths of any dashes and gaps, which survive a grey print.
LINE_STYLES: tuple[tuple[str, tuple[int, ...]], ...] = (
    (BLUE, ()),
    ("#c2570c", (6, 3)),
    ("#0a8a62", ()),
    ("#a5488f", (6, 3)),
    (INK, (2, 2)),
    ("#b38f00", ()),
    ("#3aa6d6", (2, 2)),
    ("#8a8f98", ()),
)
BAND_OPACITY = 0.18
# A chance takes the shade between the edges around it. They are close near zero, so that a small
# chance shows.
SHADE_EDGES = (0, 0.005, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 1)
SHADES = (
    *("#ffffff", "#eef4fa", "#dfebf5", "#cddff0", "#b5d0e8"),
    *("#97bcde", "#75a6d2", "#558fc4", "#3172b0", "#14568f"),
)
DARK_SHADES = SHADES[-2:]


class Axis(NamedTuple):
    """`ticks` has the label of each value that gets one."""

    start: float
    stop: float
    ticks: dict[float, str]

    def clip(self, value: float) -> float:
        """A value beyond an end, even an infinite one, goes to that end."""
        return float(min(max(value, self.start), self.stop))

    def share(self, value: float) -> float:
        """How far along the axis a value lies, from 0 to 1."""
        return (self.clip(value) - self.start) / (self.stop - self.start)


def axis(start: float, stop: float, *, widen: bool = False, whole: bool = False) -> Axis:
    """An axis with about five round ticks. `widen` moves its ends out to the next ones."""
    stop = stop if stop > start else start + 1
    rough = max((stop - start) / 5, 1 if whole else 1e-300)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next((power * factor for factor in (1, 2, 5) if power * factor >= rough), power * 10)
    values = [step * at for at in range(math.floor(start / step), math.ceil(stop / step) + 1)]
    if widen:
        start, stop = values[0], values[-1]
    return Axis(
        start, stop, {value: f"{value:z,.10g}" for value in values if start <= value <= stop}
    )


def shade(chance: float) -> str:
    return SHADES[bisect(SHADE_EDGES[1:-1], chance)]


def shortened(label: str, longest: int) -> str:
    """Cut from the middle, since ids and titles often differ only at their ends."""
    if len(label) <= longest:
        return label
    return f"{label[: longest // 2 - 1]}…{label[-longest // 2 :]}"
