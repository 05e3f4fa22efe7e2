"""The runs that every policy and budget shares, and their yardsticks."""

import logging
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from restive._kernels.arrays import Floats, Ints, frozen
from restive._model.arms import Arms
from restive._model.problem import Problem
from restive._policies.simple import Idle, Random, idling_fault
from restive._simulation.simulate import simulate
from restive._solvers.bound import bound_from, observed_form
from restive._tasks.comparing import intervals
from restive._tasks.comparing.entrants import Entrant
from restive._tasks.comparing.intervals import UNDEFINED, Estimate
from restive._tasks.model import Model
from restive._tasks.uncertainty.draws import draw_arms

_log = logging.getLogger("restive")
# For tightening all the draws' bounds, whose mean is too noisy to repay more. As with every time
# limit here, it is estimated from sizes, so the result is the same on every machine.
_BOUNDS_SECONDS = 1.5


class Trial:
    """Runs under the problem's own arms, or shared out among `draws` of a `model`.

    The yardsticks are known once `run` has been called.
    """

    def __init__(
        self,
        problem: Problem,
        start: Ints | Floats,
        setting: tuple[int, int, int],
        model: Model | None,
        draws: int,
    ) -> None:
        self.problem, self._start, self._model = problem, start, model
        self._horizon, runs, self._seed = setting
        # Two runs of a draw tell its luck from its model.
        self.draws = 0 if model is None or not draws else min(draws, max(runs // 2, 2))
        self._sizes = np.bincount(np.arange(runs) % max(self.draws, 1))
        self._idle_returns, self._idle = np.empty(runs), np.empty(len(self._sizes))
        self._bounds: dict[int, Floats] = {}

    def run(self, entries: Sequence[tuple[Problem, Entrant]]) -> list[Floats]:
        """Each entrant's returns [runs] on its problem. Draws are made once for all of them."""
        returns = [np.empty(len(self._idle_returns)) for _ in entries]
        is_first = not self._bounds
        unbounded = {each.budget: each for each, _ in entries if each.budget not in self._bounds}
        self._bounds |= {budget: np.empty(len(self._sizes)) for budget in unbounded}
        for number, (arms, rows, start, seed) in enumerate(self._worlds()):
            setting = (start, self._horizon, rows.stop - rows.start, seed)
            say = _log.debug if number else _log.info
            base = _under(self.problem, arms)
            observed, whereabouts = observed_form(base, start)
            if is_first:
                self._idle_returns[rows] = simulate(base, "idle", *setting).returns
                counts = whereabouts.counts(observed.arms)
                self._idle[number] = _expected_idle_return(observed, counts, self._horizon)
            for (problem, entrant), found in zip(entries, returns, strict=True):
                if isinstance(actor := entrant.actor, Idle):
                    found[rows] = self._idle_returns[rows]
                    continue
                if self.draws and type(actor) is Random:  # or each draw would repeat its choices
                    actor = Random(actor.problem, seed)
                say("Simulating %s at a budget of %s.", entrant.label, f"{problem.budget:,}")
                world = base if problem is self.problem else _under(problem, arms)
                found[rows] = simulate(world, actor, *setting).returns
            for budget, problem in unbounded.items():
                self._bounds[budget][number] = self._idle[number]
                if budget:
                    say("Finding the bound at a budget of %s.", f"{budget:,}")
                    seen = _under(problem, observed.arms)
                    seconds = _BOUNDS_SECONDS / self.draws if self.draws else None
                    ceiling = bound_from(seen, whereabouts, self._horizon, seconds)
                    self._bounds[budget][number] = ceiling.value
            if self.draws and number % 10 == 0:
                _log.info("Done with draw %d of %d of the model.", number + 1, self.draws)
        return [*map(frozen, returns)]

    @property
    def idle(self) -> float:
        return self._overall(self._idle)

    def bound(self, budget: int) -> float:
        return self._overall(self._bounds[budget])

    def mean(self, samples: Floats) -> Estimate:
        if self.draws:
            return intervals.over_draws(samples, self._sizes)
        return intervals.mean(samples)

    def gain(self, returns: Floats) -> Estimate:
        return self.mean(returns - self._idle_returns)

    def earnings(self, returns: Floats) -> dict[str, float]:
        return {**self.mean(returns).columns("return"), **self.gain(returns).columns("gain")}

    def gap(self, returns: Floats, budget: int) -> Estimate:
        short = self._expected_gain(returns, less=self._bounds[budget] - self._idle)
        return Estimate(-short.value, short.margin)

    def share(self, returns: Floats, budget: int) -> Estimate:
        attainable = self.bound(budget) - self.idle
        if attainable <= self._negligible:
            return UNDEFINED
        share = self._expected_gain(returns, less=0 * self._idle).value / attainable
        # A draw that raises the gain and the bound together leaves the share as it is.
        rest = self._expected_gain(returns, less=share * (self._bounds[budget] - self._idle))
        return Estimate(share, rest.margin / attainable)

    def notes(self) -> list[str]:
        notes, ceiling = [], self.bound(self.problem.budget)
        if self.draws:
            notes.append(
                f"The policies were made from the fitted model and scored under {self.draws} "
                "draws of it, so the intervals include its uncertainty. The bound is for a policy "
                "that knew which draw was true, so part of every gap is the cost of not knowing."
            )
        if fault := idling_fault(self.problem):
            notes.append(f"Idling {fault}, so it is the baseline but cannot be the best.")
        if self.problem.limits and self.problem.limits.longest_wait is not None:
            notes.append(
                "The bound may leave the longest wait out, and then every gap includes its cost."
            )
        if ceiling < self.idle - self._negligible:
            is_exact = self.problem.spend == "exactly"
            duty = "spend the whole budget" if is_exact else "keep to the longest wait"
            cure = 'spending "at-most"' if is_exact else "a longer one"
            notes.append(
                f"Every way to {duty} earns less than idling, so there is no gain to take a share "
                f"of: consider {cure}."
            )
        elif ceiling <= self.idle + self._negligible:
            notes.append("No policy can beat idling, so there is no gain to take a share of.")
        return notes

    @property
    def _negligible(self) -> float:
        stake = self.problem.arms.n_arms * float(np.ptp(self.problem.arms.rewards))
        periods = float(np.sum(self.problem.discount ** np.arange(self._horizon)))
        return 1e-10 * stake * periods + 1e-13 * abs(self.idle)

    def _worlds(self) -> Iterator[tuple[Arms, slice, Ints | Floats, int]]:
        """The arms, the runs that they serve, those runs' starts, and the seed of their luck."""
        if self._model is None or not self.draws:
            yield self.problem.arms, slice(0, len(self._idle_returns)), self._start, self._seed
            return
        seeds = np.random.SeedSequence([self._seed, 4]).generate_state(self.draws).tolist()
        drawn = draw_arms(self._model, self.draws, self._seed, like=self.problem.arms)
        ends = self._sizes.cumsum().tolist()
        for arms, first, last, seed in zip(drawn, [0, *ends], ends, seeds, strict=False):
            rows = slice(first, last)
            yield arms, rows, self._start if self._start.ndim == 1 else self._start[rows], seed

    def _overall(self, by_draw: Floats) -> float:
        return float(by_draw @ (self._sizes / self._sizes.sum()))

    def _expected_gain(self, returns: Floats, less: Floats) -> Estimate:
        """The gain over idling, `less` an amount for each draw."""
        # The bound has no luck to pair with, but idling's exact value shows the runs' luck.
        gains = returns - self._idle_returns - less.repeat(self._sizes)
        if not self.draws:
            return intervals.mean_less_luck(gains, self._idle_returns, self.idle)
        luck = self._idle_returns - self._idle.repeat(self._sizes)
        luck[abs(luck) <= self._negligible] = 0
        return intervals.over_draws(intervals.less_luck(gains, luck, self._sizes), self._sizes)


def _under(problem: Problem, arms: Arms) -> Problem:
    return problem if arms is problem.arms else replace(problem, arms=arms)


def _expected_idle_return(problem: Problem, counts: Floats, horizon: int) -> float:
    moves, rewards = problem.arms.transitions[:, 0], problem.arms.rewards[:, 0]
    terms = []
    for period in range(horizon):
        terms.append(problem.discount**period * float((counts * rewards).sum()))
        counts = np.einsum("ki,kij->kj", counts, moves)
    return math.fsum(terms)
