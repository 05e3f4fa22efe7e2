"""Asking a policy for actions, within the budget and the rules."""

from restive._core.beliefs import checked_start
from restive._core.rules import Waits
from restive._kernels.constrained_top_k import Priorities
from restive._kernels.simd.masks import Shorts
from restive._policies.base import Policy, TablePolicy
from restive._policies.constrained import ConstrainedTopK
from restive._policies.own import OwnPolicy
from restive._policies.selection import Budget, checked_actions, has_one_cost, new_tie_keys
from restive._runtime.arrays import Floats
from restive._runtime.errors import InputError
from restive._simulation.simulator import Simulator


class Controller:
    """A policy in charge of a simulator's runs.

    It may have been made for other arms, to see what a wrong model costs.
    """

    def __init__(self, policy: Policy, simulator: Simulator) -> None:
        self._simulator, problem = simulator, simulator.problem
        self._binding, self._top_k = policy.binding(problem), None
        own, arms = policy.problem.arms, problem.arms
        if self._binding.constraints is not None:
            self._top_k = ConstrainedTopK(problem, new_tie_keys(problem, policy.seed))
            if (own.n_actions, own.is_hidden) != (arms.n_actions, arms.is_hidden):
                policy = OwnPolicy(policy, problem, policy.seed)  # its ranks would not fit
        self.policy = policy
        self._knows_states = not (own.is_hidden or arms.is_hidden) and policy.has_states_of(arms)

    def run(self) -> None:
        """Follow the policy to the horizon."""
        simulator, policy = self._simulator, self.policy
        if isinstance(policy, TablePolicy) and self._needs_no_checks():
            simulator.follow(self._binding, policy)
            return
        learners = [policy] if policy.learns else []
        for period in range(simulator.horizon):
            simulator.step(period, self.actions(period), learners)

    def actions(self, period: int) -> Shorts:
        """[runs,N]. Under rules the policy ranks the arms, and the rules choose among them."""
        simulator = self._simulator
        if self._top_k is None or simulator.waits is None:
            # Kept until the next period: freed at once, its pages would go back to the system.
            self._given, runs = self.policy.act(simulator.known()), len(simulator.states)
            return checked_actions(self._binding, self._given, runs, period, simulator.first_run)
        ranks = self._ranks(simulator.waits)
        try:
            return self._top_k.choose(ranks, simulator.waits, period)
        except InputError as error:
            raise InputError(f"Period {period}: {error}") from None

    def redraw_ties(self, seed: int) -> None:
        problem = self._simulator.problem
        self.policy = self.policy.with_ties(new_tie_keys(problem, seed))
        if self._top_k is not None:
            self._top_k = ConstrainedTopK(problem, self.policy.tie_keys)

    def _ranks(self, waits: Waits) -> Floats | Priorities:
        policy, simulator = self.policy, self._simulator
        if not self._knows_states:
            return policy.preferences(checked_start(policy.problem.arms, simulator.known()), waits)
        quick = policy.priorities(simulator.states, waits) if has_one_cost(self._binding) else None
        return quick or policy.preferences(simulator.known(), waits)

    def _needs_no_checks(self) -> bool:
        own, problem = self.policy.problem, self._simulator.problem
        is_fixed = not (self._top_k or own.constraints or self.policy.learns)
        return is_fixed and self._knows_states and Budget.of(own) == Budget.of(problem)
