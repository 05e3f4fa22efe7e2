"""How units scatter around a model, and what a unit's own steps then say of its rows.

A unit's row is `centre + sqrt(centre) * deviation`. On that scale one step has a variance of 1 in
every direction, so a deviation's variance is the share of a step's variance that is the unit's own.
Deviations are taken as normal, and are a sum of three patterns:

- each move varies alone;
- all of a unit's rows lean toward the better states, or the worse;
- all of them lean toward staying put, or moving.

Each pattern has a part that all actions share, a part for idling and a part for each other action.
That makes nine variances.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from restive._kernels.deviations import infer_deviations
from restive._runtime.arrays import Floats, Ints, normalised
from restive._runtime.pieces import in_pieces

VARIANCES = 9
# Acting steps are scarce, so moves are taken to vary at least as much under an action as when idle.
_PARTS = np.eye(VARIANCES)
_PARTS[2, 1] = 1
_DISCOUNT = 0.9
_LEAST_NOISE = 0.2
_NANOSECONDS_A_CELL = 60
_TINY = 1e-12


def lasting_worth(groups: Floats, rewards: Floats) -> Floats:
    """[G,S], what each state earns in the long run when idle, on a scale of about 1."""
    lasting = np.eye(groups.shape[-1]) - _DISCOUNT * groups[:, 0]
    gains = rewards[:, 0] - rewards[:, 0].min(axis=1, keepdims=True)
    worth = np.linalg.solve(lasting, (gains / (gains.max() or 1))[..., None])[..., 0]
    worth -= worth.mean(axis=1, keepdims=True)
    return np.asarray(worth / (np.abs(worth).max() or 1))


class Inference(NamedTuple):
    """For B units: the centres' roots; the steps' `precisions` [B,A,S], and what they saw."""

    homes: Ints
    roots: Floats
    precisions: Floats
    seen: Floats
    floors: Floats


class Scatter:
    """Units around `centres` [H,A,S,S], whose states have this `worth` [H,S]."""

    def __init__(self, centres: Floats, worth: Floats, variances: Floats) -> None:
        actions, states = centres.shape[1:3]
        self._roots = np.sqrt(centres)
        # A habit multiplies a move's chance under every action, and is seen mostly when idle.
        usual = 0.8 * centres[:, :1] + 0.2 * centres.mean(axis=1, keepdims=True)
        self._ties = np.sqrt(centres / np.maximum(usual, 1e-300))
        leanings = np.stack(np.broadcast_arrays(worth[:, None, None], np.eye(states)), axis=-1)
        leanings = leanings - (centres[..., None] * leanings).sum(axis=3, keepdims=True)
        patterns = self._roots[..., None] * leanings
        sizes = np.sqrt((patterns[:, :1] ** 2).sum(axis=(2, 3), keepdims=True) / states)
        self._patterns = patterns / np.maximum(sizes, 0.1)

        shared, idle, acting = (_PARTS @ variances).reshape(3, 3).T
        own = np.column_stack([idle, *[acting] * (actions - 1)])
        spreads, axes = np.linalg.eigh(shared[1:, None, None] + own[1:, None] * np.eye(actions))
        mixes = axes * np.sqrt(spreads.clip(0))[:, None]
        loadings = np.einsum("hastf,faj->hastfj", self._patterns, mixes)
        loadings = np.ascontiguousarray(loadings.reshape(*centres.shape, -1))
        self._model = loadings, self._ties * np.sqrt(shared[0]), own[0]
        explained = (loadings**2).sum(axis=-1) + self._model[1] ** 2 + own[0][:, None, None]
        self._noise = np.maximum(1 - by_row(centres, explained), _LEAST_NOISE)

    def rows(self, homes: Ints, counts: Floats) -> tuple[Floats, Floats]:
        """The posterior mean rows [B,A,S,S] of units with these steps, and each cell's variance."""
        means, variances = np.empty(counts.shape), np.empty(counts.shape)

        def infer(block: slice) -> None:
            given = self._given(homes[block], counts[block])
            means[block] = _as_rows(given, self._infer(given, given.seen, variances[block]))

        _in_blocks(infer, counts)
        return means, variances

    def draw(self, rng: np.random.Generator, homes: Ints, counts: Floats) -> Floats:
        """Rows [B,A,S,S] from the posterior, with a gamma's skew so that none is negative."""
        traits, drawn = self._model[0].shape[-1], np.empty(counts.shape)
        luck = rng.standard_normal((len(homes), traits + counts[0].size + counts[0, 0].size))

        def infer(block: slice) -> None:
            given, variances = self._given(homes[block], counts[block]), drawn[block]
            mean = self._infer(given, given.seen, variances, luck[block, :traits].copy())
            rows, swing = _as_rows(given, mean), self._infer(given, given.seen, luck=luck[block])
            # Gammas of unequal scale lose their variance's share of the mean when normalised.
            # Their cube roots are about normal, with a ninth of the relative variance.
            boost = 1 / (1 - np.minimum(variances, 0.9))
            scale = boost / (9 * np.maximum(rows, _TINY))
            root = np.maximum(1 - variances * scale + (swing - mean) * np.sqrt(scale), 0)
            drawn[block] = normalised(rows * boost * (root * root * root + 1e-4))

        _in_blocks(infer, counts)
        return drawn

    def predict(self, homes: Ints, counts: Floats, cells: Ints) -> tuple[Floats, Floats]:
        """The chance [B] of each unit's next step, a cell of [A,S,S], and its slopes [B,9].

        With deviations of covariance V and precisions L, the mean is V g, where g = (I + LV)^-1
        seen. So a change dV moves the chance by h' dV g, with h made in the same way from the cell.
        """
        states = counts.shape[-1]
        chances, slopes = np.empty(len(homes)), np.empty((len(homes), 3, 3))

        def infer(block: slice) -> None:
            given = self._given(homes[block], counts[block])
            each, (row, target) = np.arange(len(given.homes)), np.divmod(cells[block], states)
            mean, precisions = self._infer(given, given.seen), given.precisions[..., None]
            roots, rows, floors = (
                a.reshape(len(each), -1, a.shape[-1])[each, row]
                for a in (given.roots, mean, given.floors)
            )
            rows = _as_rows(given._replace(roots=roots, floors=floors), rows)
            chances[block] = rows[each, target]
            asked = np.zeros(mean.shape)
            moved = np.eye(states)[target] - chances[block, None]
            asked.reshape(len(each), -1, states)[each, row] = roots * moved
            pair = given.seen - precisions * mean, asked - precisions * self._infer(given, asked)
            slopes[block] = self._products(given.homes, *pair)

        _in_blocks(infer, counts)
        return chances, slopes.reshape(-1, VARIANCES) @ _PARTS

    def recentring(self, homes: Ints, counts: Floats) -> tuple[Floats, Floats]:
        """How far these units pull each cell [A,S,S] as a share of it, and with how many steps."""
        given, variances = self._given(homes, counts), np.empty(counts.shape)
        precisions = given.precisions[..., None]
        pulls = given.seen - precisions * self._infer(given, given.seen, variances)
        weights = precisions * (1 - precisions * variances) * given.roots**2
        return (given.roots * pulls).sum(axis=0), weights.sum(axis=0)

    def _given(self, homes: Ints, counts: Floats) -> Inference:
        roots, noise = self._roots[homes], self._noise[homes]
        totals = np.einsum("...t->...", counts)[..., None]
        seen = (counts / np.maximum(roots, _TINY) - totals * roots) / noise[..., None]
        return Inference(homes, roots, totals[..., 0] / noise, seen, 2 / (totals + 12))

    def _infer(
        self,
        given: Inference,
        seen: Floats,
        variances: Floats | None = None,
        luck: Floats | None = None,
    ) -> Floats:
        deviations, size = seen.copy(), self._model[0].shape[-1]
        variances = np.empty((0, 0, 0, 0)) if variances is None else variances
        spare = np.empty((0, 0)) if luck is None else luck, np.empty((size + 3, size))
        each_action = (0,) * seen.shape[1]
        infer_deviations(
            given.homes, *self._model, given.precisions, deviations, variances, *spare, each_action
        )
        return deviations

    def _products(self, homes: Ints, first: Floats, second: Floats) -> Floats:
        """[B,3,3], `first' V second` for the covariance V of each pattern and part."""
        ties, patterns = self._ties[homes], self._patterns[homes]
        shape = len(homes), first.shape[1], 1, -1
        one, other = (
            (each.reshape(shape) @ patterns.reshape(*shape[:2], -1, 2))[:, :, 0]
            for each in (first, second)
        )
        alone = np.einsum("bast,bast->ba", first, second)
        own = np.concatenate([alone[..., None], one * other], axis=-1)
        habits = (np.einsum("bast,bast->bst", ties, each) for each in (first, second))
        leanings = np.einsum("baf->bf", one) * np.einsum("baf->bf", other)
        shared = np.column_stack([np.einsum("bst,bst->b", *habits), leanings])
        return np.stack([shared, own[:, 0], np.einsum("baf->bf", own[:, 1:])], axis=-1)


def by_row(rows: Floats, variances: Floats) -> Floats:
    """[...,S], the share of a step's variance that cells with these `variances` make up."""
    spreads = rows * (1 - rows) + _TINY
    return np.asarray(np.einsum("...t,...t", spreads, variances) / np.einsum("...t->...", spreads))


def _as_rows(given: Inference, deviations: Floats) -> Floats:
    """A soft floor keeps a move possible, and sinks as the unit's steps in that row grow."""
    rows, floors = given.roots * (given.roots + deviations), given.floors * given.roots**2
    return normalised(rows + np.sqrt(rows * rows + floors * floors))


def _in_blocks(task: Callable[[slice], None], counts: Floats) -> None:
    size = counts[0].size
    in_pieces(task, len(counts), length=20_000 // size + 1, work_each=_NANOSECONDS_A_CELL * size)
