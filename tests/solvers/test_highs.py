"""HiGHS writes from C++, so only a real process shows what reaches standard output."""

import sys

from support.processes import run


def test_a_linear_program_prints_nothing():
    code = """
import numpy as np
from restive._solvers.bounds.highs import load_program, run_program
zero, one, first = np.zeros(1), np.ones(1), np.zeros(1, int)
solver = load_program(-one, (zero, 9 * one), (zero, 6 * one), (first, first, 2 * one))
print(*run_program(solver).col_value)
"""
    done = run(sys.executable, "-c", code)
    assert (done.stdout, done.stderr) == ("3.0\n", "")
