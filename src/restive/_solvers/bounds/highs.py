"""Handing a linear program to HiGHS."""

from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from restive._runtime.arrays import Floats, Ints

if TYPE_CHECKING:
    from highspy import Highs, HighsSolution


def load_program(
    costs: Floats,
    column_range: tuple[Floats, Floats],
    row_range: tuple[Floats, Floats],
    entries: tuple[Ints, Ints, Floats],
) -> "Highs":
    """A solver that minimises `costs`. The matrix's `entries` are (rows, columns, values)."""
    import highspy

    rows, columns, values = entries
    order = np.argsort(columns, kind="stable")
    program = highspy.HighsLp()
    program.num_col_, program.num_row_, program.col_cost_ = len(costs), len(row_range[0]), costs
    program.col_lower_, program.col_upper_ = column_range
    program.row_lower_, program.row_upper_ = row_range
    program.a_matrix_.start_ = np.searchsorted(columns[order], np.arange(len(costs) + 1))
    program.a_matrix_.index_, program.a_matrix_.value_ = rows[order], values[order]
    solver = _quiet_solver_class()()
    solver.setOptionValue("output_flag", False)
    solver.passModel(program)
    return solver


@cache
def _quiet_solver_class() -> "type[Highs]":
    from highspy import Highs

    class QuietHighs(Highs):
        def enableCallbacks(self) -> None:
            """We use none. In 1.16.0 this prints a banner, before output can be turned off."""

    return QuietHighs


def run_program(solver: "Highs") -> "HighsSolution | None":
    """The solution, warm-started from the last one, or None if HiGHS gives up."""
    solver.run()
    status = solver.getModelStatus()
    if status == type(status).kOptimal:
        return solver.getSolution()
    solver.clearSolver()
    return None
