"""The relaxed problem under a cooldown and a longest wait, in time linear in the wait.

An action renews an arm's clock. So all values follow, by one sweep back from the deadline, from
U [S], the values at the end of a cooldown. Policy iteration then solves for S unknowns for each
type, where an arm that carried its clock in its state would have S times the stages.

A value is held as an affine form [S+2]: weights on U, then reward, then spending.
"""

import numpy as np

from restive._core.arms import Arms
from restive._core.rules import Constraints
from restive._kernels.blas import one_blas_thread
from restive._runtime.arrays import Floats, Ints
from restive._runtime.threads import map_ranges, stop_if_abandoned
from restive._solvers.bounds.augmentation import Clock
from restive._solvers.bounds.relaxation import Scaled

_MOST_STAGES, _MOST_SCORES, _MOST_SWEEP_WORK = 2000, 2**28, 2e9
_BLOCK_ENTRIES = 2**17  # so that a sweep's temporaries stay in cache
_MOST_IMPROVEMENTS, _MOST_HALVINGS, _MOST_PRICE = 100, 100, 1e18
_TOLERANCE, _ROUNDING = 1e-9, 2.0**-44


def solvable_clock(arms: Arms, constraints: Constraints) -> Clock:
    """The rules' clock, less a wait so long that its table of scores could not be made."""
    whole = Clock(constraints.cooldown, constraints.longest_wait)
    fits = (
        whole.free_stages <= _MOST_STAGES
        and whole.free_stages * arms.rewards.size <= _MOST_SCORES
        and whole.free_stages * arms.n_states**3 <= _MOST_SWEEP_WORK
    )
    return whole if fits else Clock(constraints.cooldown, None)


@one_blas_thread()
def advantages_by_wait(
    scaled: Scaled, constraints: Constraints, clock: Clock, counts: Floats, discount: float
) -> Floats:
    """[K,A,S,free stages] in true units: each action's worth over idling, before its price.

    The price balances the budget for the eligible arms, each spread over the states as its type
    is in `counts [K,S]`. At the deadline, the comparison is with acting one period late.
    """
    renewal = _Renewal(scaled, constraints, clock, counts, discount)
    return renewal.advantages(_balancing_price(renewal, scaled, discount))


class _Renewal:
    """Each type's best policy at the last price that it was asked about."""

    def __init__(
        self,
        scaled: Scaled,
        constraints: Constraints,
        clock: Clock,
        counts: Floats,
        discount: float,
    ) -> None:
        self._scaled, self._clock = scaled, clock
        moves, (types, size) = discount * scaled.problem.arms.transitions, counts.shape
        self._idle_moves, self._idle_rewards = moves[:, 0].copy(), scaled.rewards[:, 0].copy()
        self._acting = self._through_cooldown(moves[:, 1:])
        self._renewed_stage = min(clock.cooldown, clock.free_stages - 1)
        self._start = self._first_free(constraints, counts)
        self._policy = np.full((types, clock.free_stages, size), -1, np.int32)
        self._renewed = np.zeros((types, size, 2))  # the reward and the spending in U
        self._spending = np.zeros(types)

    def spending(self, price: float, types: Ints) -> Floats:
        """The discounted spending of the arms of each of `types`, if they do best at `price`."""
        _, stages, size = self._policy.shape
        together = max(_BLOCK_ENTRIES // (size * (size + stages)), 1)

        def solve(first: int, last: int) -> None:
            for at in range(first, last, together):
                self._iterate(price, types[at : min(at + together, last)])

        map_ranges(solve, len(types), work_each=stages * (100 + size**3))
        return self._spending[types]

    def advantages(self, price: float) -> Floats:
        scaled, types = self._scaled, np.arange(len(self._policy))
        self.spending(price, types)
        offers, idling = self._worth(price, types)
        unpriced = offers + price * scaled.costs[1:, np.newaxis]
        gains = np.zeros((*scaled.rewards.shape, len(idling)))
        for stage, idle in enumerate(idling[:, :, np.newaxis]):
            gain = unpriced - idle
            gains[:, 1:, :, stage] = np.where(abs(gain) > _noise(idle), gain * scaled.scale, 0)
        return gains

    def _through_cooldown(self, moves: Floats) -> Floats:
        """[K,A-1,S,S+2], the form of each action and the cooldown that follows it."""
        scaled, (types, size) = self._scaled, self._idle_rewards.shape
        # An extra state that always stays carries the rewards through the power.
        step = np.zeros((types, size + 1, size + 1))
        step[:, :size, :size], step[:, :size, size] = self._idle_moves, self._idle_rewards
        step[:, size, size] = 1
        rest = np.linalg.matrix_power(step, self._clock.cooldown)[:, np.newaxis, :size]
        forms = np.empty((*moves.shape[:3], size + 2))
        forms[..., :-1] = moves @ rest
        forms[..., -2] += scaled.rewards[:, 1:]
        forms[..., -1] = scaled.costs[1:, np.newaxis]
        return forms

    def _first_free(self, constraints: Constraints, counts: Floats) -> Floats:
        """[K,stages,S], the eligible arms when each is first free to act, discounted to now."""
        type_of, stages = self._scaled.problem.arms.type_of, self._clock.free_stages
        shares = counts / np.maximum(np.bincount(type_of, minlength=len(counts)), 1)[:, np.newaxis]
        waited, resting = constraints.first_waits
        free, busy = constraints.eligible & (resting == 0), constraints.eligible & (resting > 0)
        places = type_of[free] * stages + np.minimum(waited[free], stages - 1)
        arms = np.bincount(places, minlength=len(counts) * stages).reshape(-1, stages, 1)
        start: Floats = arms * shares[:, np.newaxis]

        span = self._clock.cooldown + 1
        kinds, sizes = np.unique(type_of[busy] * span + resting[busy], return_counts=True)
        types, left = np.divmod(kinds, span)
        carried, power = sizes[:, np.newaxis] * shares[types], self._idle_moves
        for bit in range(int(left.max(initial=0)).bit_length()):
            power = power @ power if bit else power
            rows = np.flatnonzero(left >> bit & 1)
            carried[rows] = np.einsum("ki,kij->kj", carried[rows], power[types[rows]])
        np.add.at(start[:, self._renewed_stage], types, carried)
        return start

    def _iterate(self, price: float, types: Ints) -> None:
        for _ in range(_MOST_IMPROVEMENTS):
            stop_if_abandoned()
            policy = self._improved(price, types)
            changed = (policy != self._policy[types]).any(axis=(1, 2))
            if not changed.any():
                return
            types = types[changed]
            self._policy[types] = policy[changed]
            self._evaluate(types)

    def _worth(self, price: float, types: Ints) -> tuple[Floats, Floats]:
        """Given U, the values of acting [k,A-1,S], and of idling at each stage [stages,k,S]."""
        renewed, forms = self._renewed[types], self._acting[types]
        values = renewed[..., 0] - price * renewed[..., 1]
        offers = np.einsum("kaij,kj->kai", forms[..., :-2], values)
        offers += forms[..., -2] - price * forms[..., -1]
        best, moves, rewards = (
            offers.max(axis=1),
            self._idle_moves[types],
            self._idle_rewards[types],
        )
        deadline, idling = (
            self._clock.longest_wait,
            np.empty((self._clock.free_stages, *best.shape)),
        )
        following = values if deadline is None else best
        for stage in reversed(range(len(idling))):
            idling[stage] = rewards + np.einsum("kij,kj->ki", moves, following)
            following = best if stage == deadline else np.maximum(best, idling[stage])
        return offers, idling

    def _improved(self, price: float, types: Ints) -> Ints:
        """[k,stages,S], the best actions given U. Ties go to the first, and so to idling."""
        offers, idling = self._worth(price, types)
        best = offers.max(axis=1)
        enough = best - _noise(best)
        acts = idling < enough
        acts[-1] |= self._clock.longest_wait is not None
        actions = 1 + (offers >= enough[:, np.newaxis]).argmax(axis=1)
        return np.asarray((acts * actions).swapaxes(0, 1))

    def _evaluate(self, types: Ints) -> None:
        """Find U and the spending under the policies of `types`."""
        policy, start, moves = self._policy[types], self._start[types], self._idle_moves[types]
        rewards, size = self._idle_rewards[types], moves.shape[-1]
        chosen = np.maximum(policy.max(axis=1), 1)  # the same at every stage that acts
        acting = self._acting[types[:, np.newaxis], chosen - 1, np.arange(size)]
        form, total = np.eye(size, size + 2), np.zeros((len(types), size + 2))
        for stage in reversed(range(self._clock.free_stages)):
            form = moves @ form
            form[..., -2] += rewards
            np.copyto(form, acting, where=policy[:, stage, :, np.newaxis] > 0)
            total += np.einsum("ki,kij->kj", start[:, stage], form)
            if stage == self._renewed_stage:
                renewed = np.linalg.solve(np.eye(size) - form[..., :size], form[..., size:])
        self._renewed[types] = renewed
        self._spending[types] = (total[:, :size] * renewed[..., 1]).sum(axis=1) + total[:, -1]


def _balancing_price(renewal: _Renewal, scaled: Scaled, discount: float) -> float:
    """The price nearest zero at which the budget holds on average, by bisection."""
    problem, periods = scaled.problem, 1 / (1 - discount)
    budget, types = problem.budget * periods, np.arange(problem.arms.n_types)
    slack = _TOLERANCE * problem.arms.n_arms * max(problem.costs) * periods
    near, at_near = 0.0, renewal.spending(0.0, types)
    sign = -1.0 if problem.spend == "exactly" and at_near.sum() < budget else 1.0

    def misses(spending: Floats) -> bool:
        return bool(sign * (spending.sum() - budget) > slack)

    if not misses(at_near):
        return near
    far, at_far = sign, renewal.spending(sign, types)
    while misses(at_far) and abs(far) < _MOST_PRICE:
        near, at_near, far = far, at_far, 4 * far
        at_far = renewal.spending(far, types)
    for _ in range(_MOST_HALVINGS):
        if abs(far - near) <= _TOLERANCE * abs(far):
            break
        # Spending is monotone in the price, so a type that spends alike at both ends is settled.
        middle, spending = (near + far) / 2, at_far.copy()
        unsettled = np.flatnonzero(at_near != at_far)
        spending[unsettled] = renewal.spending(middle, unsettled)
        if misses(spending):
            near, at_near = middle, spending
        else:
            far, at_far = middle, spending
    return far


def _noise(values: Floats) -> Floats:
    """Rounding must not become a reason to act."""
    return np.asarray(_ROUNDING * (1 + abs(values)))
