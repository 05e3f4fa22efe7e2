"""The runs that every policy and budget shares, and their yardsticks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from restive._core.problem import Problem
from restive._evaluation import intervals
from restive._evaluation.candidates import Candidate
from restive._evaluation.intervals import UNDEFINED, Estimate
from restive._evaluation.worlds import Task, Worlds
from restive._fitted.model import Model
from restive._policies.simple import Idle, idling_fault
from restive._runtime.arrays import Floats, Ints, frozen
from restive._runtime.executors import pieces_wanted, spread
from restive._runtime.progress import steps_log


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
        self.problem = problem
        self._horizon, runs, self._seed = setting
        # Two runs of a draw tell the noise of the runs from that of the model.
        self.draws = 0 if model is None or not draws else min(draws, max(runs // 2, 2))
        self._sizes = np.bincount(np.arange(runs) % max(self.draws, 1))
        self._posterior = problem.posterior if self.draws else None
        edges: list[int] = [0, *self._sizes.cumsum().tolist()]
        self._setting = (problem, start, self._horizon, self._seed, edges)
        self._idle_returns = np.empty(runs)
        self._bounds: dict[int, Floats] = {}

    def run(self, entries: Sequence[tuple[Problem, Candidate]]) -> list[Floats]:
        """Each candidate's returns [runs] on its problem. Draws are made once for all of them."""
        # Entry 0 is idling, whose bound at no budget is its expected return.
        unspent = replace(self.problem, budget=0, costs=(), rules=None)
        policies = [(problem, candidate.policy.fresh()) for problem, candidate in entries]
        policies.insert(0, (unspent, Idle(unspent, self._seed)))
        worlds = Worlds(*self._setting, self._posterior, policies)
        simulated = [at for at, (_, each) in enumerate(policies) if not isinstance(each, Idle)]
        simulated = simulated if self._bounds else [0, *simulated]
        budgets = {problem.budget: at for at, (problem, _) in enumerate(policies)}
        unbounded = {budget: at for budget, at in budgets.items() if budget not in self._bounds}
        self._bounds |= {budget: np.empty(len(self._sizes)) for budget in unbounded}
        returns = [self._idle_returns, *(np.empty(len(self._idle_returns)) for _ in entries)]
        tasks = self._tasks(worlds, simulated, [*unbounded.values()])
        labels = ["idle", *(candidate.label for _, candidate in entries)]
        for (world, entry, block), outcome in self._taken(worlds, tasks, labels):
            if block is None:
                self._bounds[policies[entry][0].budget][world] = outcome
            else:
                returns[entry][worlds.edges[world] :][block.start : block.stop] = outcome
        return [
            frozen(returns[at] if at in simulated else self._idle_returns.copy())
            for at in range(1, len(policies))
        ]

    @property
    def _idle(self) -> Floats:
        return self._bounds[0]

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
        notes, upper = [], self.bound(self.problem.budget)
        if self.draws:
            notes.append(
                f"The policies were made from the fitted model and scored under {self.draws} "
                "draws of it, so the intervals include its uncertainty. The bound is for a policy "
                "that knew which draw was true, so part of every gap is the cost of not knowing."
            )
        if fault := idling_fault(self.problem):
            notes.append(f"Idling {fault}, so it is the baseline but cannot be the best.")
        if self.problem.constraints and self.problem.constraints.longest_wait is not None:
            notes.append(
                "The bound may leave the longest wait out, and then every gap includes its cost."
            )
        if upper < self.idle - self._negligible:
            is_exact = self.problem.spend == "exactly"
            duty = "spend the whole budget" if is_exact else "keep to the longest wait"
            cure = 'spending "at-most"' if is_exact else "a longer one"
            notes.append(
                f"Every way to {duty} earns less than idling, so there is no gain to take a share "
                f"of: consider {cure}."
            )
        elif upper <= self.idle + self._negligible:
            notes.append("No policy can beat idling, so there is no gain to take a share of.")
        return notes

    @property
    def _negligible(self) -> float:
        stake = self.problem.arms.n_arms * float(np.ptp(self.problem.arms.rewards))
        periods = float(np.sum(self.problem.discount ** np.arange(self._horizon)))
        return 1e-10 * stake * periods + 1e-13 * abs(self.idle)

    def _tasks(self, worlds: Worlds, simulated: list[int], bounded: list[int]) -> list[Task]:
        tasks, wanted = [], -(-pieces_wanted() // len(self._sizes))
        for world, runs in enumerate(self._sizes.tolist()):
            for entry in simulated:
                blocks = worlds.entries[entry][1].blocks(runs, wanted)
                tasks += [Task(world, entry, block) for block in blocks]
            tasks += [Task(world, entry) for entry in bounded]
        return tasks

    def _taken(
        self, worlds: Worlds, tasks: list[Task], labels: list[str]
    ) -> Iterator[tuple[Task, Any]]:
        """Each task with its outcome. The first world's are announced while they are awaited."""

        def described(piece: list[Task]) -> str:
            if len(piece) > 1:
                return "Simulating and bounding"
            [(_, entry, block)] = piece
            work = "Finding the bound" if block is None else f"Simulating {labels[entry]}"
            return f"{work} at a budget of {worlds.entries[entry][0].budget:,}"

        pieces = _pieces(tasks, worlds)
        outcomes = spread(worlds.take, pieces, described)
        for piece in pieces:
            for task in piece:
                if task.world == 0 and task.entry and not (task.block and task.block.start):
                    steps_log.info("%s.", described([task]))
            for task, outcome in zip(piece, next(outcomes), strict=True):
                yield task, outcome
                if self.draws and task.world % 10 == 0 and task[1:] == tasks[-1][1:]:
                    steps_log.info("Done with draw %d of %d.", task.world + 1, self.draws)

    def _overall(self, by_draw: Floats) -> float:
        return float(by_draw @ (self._sizes / self._sizes.sum()))

    def _expected_gain(self, returns: Floats, less: Floats) -> Estimate:
        """The gain over idling, `less` an amount for each draw."""
        # The bound cannot be paired, but idling's value is known, so it is a control variate.
        gains = returns - self._idle_returns - less.repeat(self._sizes)
        if not self.draws:
            return intervals.controlled_mean(gains, self._idle_returns, self.idle)
        control = self._idle_returns - self._idle.repeat(self._sizes)
        control[abs(control) <= self._negligible] = 0
        return intervals.over_draws(intervals.controlled(gains, control, self._sizes), self._sizes)


def _pieces(tasks: list[Task], worlds: Worlds) -> list[list[Task]]:
    """The tasks that go to a worker together."""
    if (wanted := pieces_wanted()) == 1:
        return [[task] for task in tasks]
    by_world = len(worlds.edges) > wanted  # so that a draw is made once
    pieces: dict[object, list[Task]] = {}
    for task in tasks:
        # Objects that may remember meet their runs in the same order as without workers.
        in_order = task.block is not None and worlds.entries[task.entry][1].is_sequential
        pieces.setdefault(None if in_order else task.world if by_world else task, []).append(task)
    return list(pieces.values())
