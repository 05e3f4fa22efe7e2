"""Ready-made arms for the classic problems.

A parameter marked [K] is one number, or a list with one for each type. `type_of` gives each arm's
type, as in `Arms`; by default there is one arm of each.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from restive._core.arms import Arms
from restive._core.checks import checked_count
from restive._runtime.arrays import Floats, Ints
from restive._runtime.errors import InputError
from restive._runtime.limits import MOST_PROBABILITIES

__all__ = [
    "age_of_information",
    "bernoulli",
    "controlled_restart",
    "gilbert_elliott",
    "machine_replacement",
    "random_shift",
]


def controlled_restart(
    stay: ArrayLike,
    *,
    n_states: int = 10,
    rewards: ArrayLike | None = None,
    type_of: ArrayLike | None = None,
) -> Arms:
    """Arms that jump to any other state alike while idle, and restart in the first when acted on.

    Args:
        stay: [K], the chance that an idle arm keeps its state.
        n_states: S. The states are labelled 1 to S.
        rewards: [S] or [K,S] while idle, with nothing for acting; or [K,2,S] for both actions,
            where K may be 1. By default (S − 1)² − (s − 1)² in state s, as in Wu et al. (2021).
    """
    [keep] = _by_type(stay=_chances("stay", stay))
    size = checked_count("n_states", n_states, least=2)
    moves = _blank(len(keep), 2, size, "n_states")
    moves[:, 0] = ((1 - keep) / (size - 1))[..., np.newaxis]
    moves[:, 0, range(size), range(size)] = keep
    moves[:, 1, :, 0] = 1
    return _ageing_arms(moves, rewards, "restart", type_of)


def random_shift(
    n_types: int,
    *,
    n_states: int = 10,
    restart: bool = False,
    rewards: ArrayLike | None = None,
    seed: int = 0,
    type_of: ArrayLike | None = None,
) -> Arms:
    """Random arms that drift to later states while idle, and to earlier ones when acted on.

    The idle matrix is upper triangular and the active one lower triangular. Each row's entries
    are uniform draws, sorted to fall from left to right and scaled to sum to 1.

    Args:
        n_types: K. More types, or `restart`, leave the same seed's other draws unchanged.
        n_states, rewards: As in `controlled_restart`.
        restart: Whether acting goes straight to the first state instead.
    """
    size = checked_count("n_states", n_states, least=2)
    moves = _blank(checked_count("n_types", n_types, least=1), 2, size, "n_types or n_states")
    np.random.default_rng(checked_count("seed", seed)).random(out=moves)
    for state in range(size):
        for action, reach in enumerate((slice(state, None), slice(1 if restart else state + 1))):
            weights = 1 - np.sort(moves[:, action, state, reach])
            moves[:, action, state] = 0
            moves[:, action, state, reach] = weights / weights.sum(axis=1, keepdims=True)
    return _ageing_arms(moves, rewards, "restart" if restart else "shift", type_of)


def machine_replacement(
    wear: ArrayLike,
    *,
    replacement_cost: ArrayLike = 5.0,
    running_cost: ArrayLike = 1.0,
    n_states: int = 10,
    type_of: ArrayLike | None = None,
) -> Arms:
    """Machines that wear a level at a time and cost more to run, until they are replaced.

    Args:
        wear: [K], the chance that a running machine moves up a level. The last level stays.
        replacement_cost: [K], all that a replacing period costs. The next one starts at level 0.
        running_cost: [K]. A period at level s costs s times this.
        n_states: The number of levels.
    """
    worsen, price, running = _by_type(
        wear=_chances("wear", wear),
        replacement_cost=_numbers("replacement_cost", replacement_cost),
        running_cost=_numbers("running_cost", running_cost),
    )
    size = checked_count("n_states", n_states, least=2)
    moves = _blank(len(worsen), 2, size, "n_states")
    levels = np.arange(size)
    moves[:, 0, levels, levels] = 1 - worsen
    moves[:, 0, levels, _next(size)] += worsen
    moves[:, 1, :, 0] = 1
    rewards = 0 - _both(running * levels, price)
    return Arms(moves, rewards, type_of=type_of, action_labels=("run", "replace"))


def age_of_information(
    success: ArrayLike,
    *,
    weight: ArrayLike = 1.0,
    oldest: int = 50,
    type_of: ArrayLike | None = None,
) -> Arms:
    """Sources whose news ages by one each period, unless an update gets through.

    Args:
        success: [K], the chance that an update arrives, which makes the next period's age 1.
        weight: [K]. A period costs this times the age, whatever the action.
        oldest: The age at which counting stops. State s is age s + 1.
    """
    arrive, cost = _by_type(success=_chances("success", success), weight=_numbers("weight", weight))
    size = checked_count("oldest", oldest, least=2)
    moves = _blank(len(arrive), 2, size, "oldest")
    ages = np.arange(1, size + 1)
    moves[:, 0, ages - 1, _next(size)] = 1
    moves[:, 1, ages - 1, _next(size)] = 1 - arrive
    moves[:, 1, :, 0] = arrive
    rewards = _both(-cost * ages, -cost * ages)
    return Arms(
        moves, rewards, type_of=type_of, state_labels=ages, action_labels=("wait", "update")
    )


def gilbert_elliott(
    p01: ArrayLike,
    p11: ArrayLike,
    *,
    rate: ArrayLike = 1.0,
    depth: int = 30,
    type_of: ArrayLike | None = None,
) -> Arms:
    """Channels that are good or bad, seen only when used. The state is the last observation.

    The states are "bad 1" to "bad depth", then "good 1" to "good depth": what was seen, and how
    many periods ago. Using a channel earns `rate` times the chance that it is good now.

    Args:
        p01: [K], the chance that a bad channel is good a period later.
        p11: [K], the chance that a good one still is.
        rate: [K], what a good channel earns.
        depth: The age at which a belief stops moving, within |p11 − p01|^depth of its limit.
    """
    recover, persist, earned = _by_type(
        p01=_chances("p01", p01), p11=_chances("p11", p11), rate=_numbers("rate", rate)
    )
    depth = checked_count("depth", depth, least=1)
    moves = _blank(len(recover), 2, 2 * depth, "depth")
    by_age = [np.hstack([recover, persist])]
    while len(by_age) < depth:
        by_age.append(by_age[-1] * persist + (1 - by_age[-1]) * recover)
    good = np.stack(by_age, axis=-1).reshape(len(recover), -1).clip(0, 1)
    moves[:, 0, range(2 * depth), np.r_[_next(depth), depth + _next(depth)]] = 1
    moves[:, 1, :, 0], moves[:, 1, :, depth] = 1 - good, good
    return Arms(
        moves,
        _both(np.zeros(1), earned * good),
        type_of=type_of,
        state_labels=[f"{seen} {age + 1}" for seen in ("bad", "good") for age in range(depth)],
        action_labels=("wait", "use"),
    )


def bernoulli(
    alpha: ArrayLike = 1.0,
    beta: ArrayLike = 1.0,
    *,
    pulls: int = 40,
    type_of: ArrayLike | None = None,
) -> Arms:
    """Rested arms that pay 1 with an unknown chance, which has a Beta(alpha, beta) prior.

    The state after w wins and l losses is labelled "w-l". It is number n(n + 1)/2 + w, where
    n = w + l, so an untried arm is in state 0. A pull earns the posterior mean.

    Args:
        alpha, beta: [K], above 0.
        pulls: Learning stops after this many. There are (pulls + 1)(pulls + 2)/2 states.
    """
    prior_wins, prior_losses = _by_type(
        alpha=_positive("alpha", alpha), beta=_positive("beta", beta)
    )
    pulls = checked_count("pulls", pulls)
    moves = _blank(len(prior_wins), 1, math.comb(pulls + 2, 2), "pulls")[:, 0]
    tries, wins = np.tril_indices(pulls + 1)
    means = (prior_wins + wins) / (prior_wins + prior_losses + tries)
    states, learning = np.arange(len(tries)), tries < pulls
    moves[:, states, states + learning * (tries + 1)] = 1 - means
    moves[:, states, states + learning * (tries + 2)] += means
    return Arms.rested(
        moves,
        means,
        type_of=type_of,
        state_labels=[f"{won}-{tried - won}" for tried, won in zip(tries, wins, strict=True)],
        action_labels=("rest", "pull"),
    )


def _ageing_arms(
    moves: Floats, rewards: ArrayLike | None, action: str, type_of: ArrayLike | None
) -> Arms:
    types, _, size, _ = moves.shape
    given = _numbers(
        "rewards", (size - 1) ** 2 - np.arange(size) ** 2 if rewards is None else rewards
    )
    fitting = [(size,), *((k, *actions, size) for k in (1, types) for actions in ((), (2,)))]
    if given.shape not in fitting:
        raise InputError(
            f"rewards has shape {given.shape}. Give the idle rewards the shape ({size},) or "
            f"({types}, {size}), or those of both actions the shape ({types}, 2, {size})."
        )
    both = given if given.ndim == 3 else _both(given, np.zeros((1, 1)))
    return Arms(
        moves,
        np.broadcast_to(both, moves.shape[:-1]),
        type_of=type_of,
        state_labels=range(1, size + 1),
        action_labels=("idle", action),
    )


def _blank(types: int, actions: int, size: int, lever: str) -> Floats:
    if types * actions * size**2 > MOST_PROBABILITIES:
        raise InputError(
            f"{types:,} × {actions} matrices of {size:,} states would pass the limit of "
            f"{MOST_PROBABILITIES:,} numbers. Lower {lever}, or share types through type_of."
        )
    return np.zeros((types, actions, size, size))


def _next(size: int) -> Ints:
    return np.minimum(np.arange(1, size + 1), size - 1)


def _both(idle: Floats, active: Floats) -> Floats:
    return np.stack(np.broadcast_arrays(idle, active), axis=1)


def _by_type(**parameters: Floats) -> list[Floats]:
    """Each parameter as a [K,1] column."""
    types = max(values.size for values in parameters.values())
    for name, values in parameters.items():
        if values.ndim > 1 or values.size not in (1, types or 1):
            raise InputError(
                f"{name} has shape {values.shape}. Give one number, or a list with one for each "
                "type, as long as the other parameters' lists."
            )
    return [np.broadcast_to(values, types)[:, np.newaxis] for values in parameters.values()]


def _numbers(name: str, given: ArrayLike) -> Floats:
    try:
        values = np.asarray(given).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number, or a list of numbers.") from None
    return _checked(name, values, np.isfinite(values), "a finite number")


def _chances(name: str, given: ArrayLike) -> Floats:
    values = _numbers(name, given)
    return _checked(name, values, (values >= 0) & (values <= 1), "a chance from 0 to 1")


def _positive(name: str, given: ArrayLike) -> Floats:
    values = _numbers(name, given)
    return _checked(name, values, values > 0, "a number above 0")


def _checked(name: str, values: Floats, valid: ArrayLike, wanted: str) -> Floats:
    for place in np.argwhere(np.logical_not(valid))[:1].tolist():
        raise InputError(f"{name}{place or ''} is {values[tuple(place)]}. Give {wanted}.")
    return values
