"""Irregular visits beside R's msm: python benchmarks/irregular_visits.py LOG [RSCRIPT]

LOG is msm's `cav` as a CSV, with the columns unit, period (years), state and action.
"""

import subprocess
import sys
from functools import partial

import numpy as np
from timing import best_time, duration, row, table

import restive as rs

WORTH = {"none": 1, "mild": 0.7, "severe": 0.4, "dead": 0}
STEP = 0.05
MSM = """
library(msm)
log <- read.csv(commandArgs(TRUE))
log$state <- match(log$state, c("none", "mild", "severe", "dead"))
allowed <- rbind(matrix(1, 3, 4), 0)
diag(allowed) <- 0
time <- system.time(
    fit <- msm(state ~ period, subject = unit, data = log, qmatrix = allowed, gen.inits = TRUE)
)
cat(time[["elapsed"]], t(pmatrix.msm(fit, 1)))
"""


def main(path, rscript="Rscript"):
    answer = subprocess.run([rscript, "-e", MSM, path], capture_output=True, text=True, check=True)
    seconds, *theirs = map(float, answer.stdout.split())
    fit = partial(rs.fit, path, rewards=WORTH, step=STEP)
    first, warm = best_time(fit, repeats=1), best_time(fit)
    arms = fit().arms
    order = [*map(arms.state_labels.index, WORTH)]
    ours = np.linalg.matrix_power(arms.transitions[0, 0], round(1 / STEP))[np.ix_(order, order)]
    table("msm", "`fit`, first call", "`fit`, warm", "Largest difference in a year's moves")
    row(*map(duration, (seconds, first, warm)), f"{np.abs(ours.ravel() - theirs).max():.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
