"""Structured additive regression with spike-and-slab priors, on a quadratic likelihood.

Each term is absent, or normal with one of a few variances. Backfitting gives each in turn its
exact posterior given the others' means, which is mean-field variational Bayes. A term's evidence
is the product of each case's chance given the earlier ones, so it is judged on unseen data.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple

import numpy as np

from restive._estimation.hierarchy.bases import Binned, interaction
from restive._fitted.mixed.additive import GROUP, PERIOD, STATE, Term, cells_of
from restive._kernels.mixed.points import RESPONSE
from restive._runtime.arrays import Floats, Ints

# A term's standard deviation in log odds is log-normal around a quarter.
_SIZES = np.geomspace(0.03, 2, 9)
_SIZE_CHANCES = np.exp(-0.5 * np.log(_SIZES / 0.25) ** 2)
_SIZE_CHANCES /= _SIZE_CHANCES.sum()
# A kind's log odds must move this many times as far as a trait's to change a unit as much.
_KIND_SCALE = 3.0
# The prior chance of a main term, and how many terms of evidence that is worth.
_PRESENT, _PRESENT_WEIGHT = 0.2, 5.0
_MOST_INTERACTIONS, _SWEEPS = 120, 3
# A term that is less likely than this is left out. One of time must be this clear to stay in,
# unless leaving it out would move an action's effect by this many standard errors.
_NEGLIGIBLE, _CLEAR, _CONFOUNDING = 0.05, 0.95, 0.3

Key = tuple[tuple[int, ...], str, int]


class Cases(NamedTuple):
    """n cases' `bins` [F,n], and the `scores` [D,n] and `information` [D,D,n] of their offsets.

    `damping` [F,D] is the share of that information that is left for a term of each feature.
    """

    bins: Ints
    scores: Floats
    information: Floats
    damping: Floats | None = None


class _Form(NamedTuple):
    """Shapes [bins,r] or None for the identity, with independent `information` [r] on each."""

    shapes: Floats | None
    information: Floats

    def coefficients(self, by_bin: Floats) -> Floats:
        return by_bin if self.shapes is None else by_bin @ self.shapes

    def table(self, coefficients: Floats) -> Floats:
        return coefficients if self.shapes is None else self.shapes @ coefficients


class _Quadratic(NamedTuple):
    """A term's likelihood, once the channels' constants are free to follow it.

    Attributes:
        across: [bins,D], the information that each bin shares with each constant.
        follows: [D,bins], how the constants then move.
    """

    cells: Ints
    across: Floats
    follows: Floats
    damping: float
    forms: list[_Form]


class _Estimate(NamedTuple):
    """`doubt` [D,D] is the covariance that the term adds to the channels' averages."""

    present: float
    term: Term
    doubt: Floats


@dataclass
class Regression:
    """Terms of the `own` features, and of their interactions with each other and the `partners`.

    Terms of the `times` are kept only where they are clear, or matter to an action's effect.
    `traits` is the number of channels that are not kinds.
    """

    binned: Sequence[Binned]
    own: Sequence[int]
    traits: int
    partners: Sequence[int] = ()
    times: Sequence[int] = ()
    _found: dict[Key, _Estimate] = field(default_factory=dict)
    _constants: dict[int, float] = field(default_factory=dict)

    def terms(self) -> list[Term]:
        kept = [each.term for each in self._found.values() if each.term.values.any()]
        constants = (
            Term((), channel, np.array([value]), np.zeros((1, 0)), np.zeros(1))
            for channel, value in self._constants.items()
        )
        return [*kept, *constants] if kept else []

    def doubt(self) -> Floats:
        """[K,K], the covariance that the terms add to the channels' constants."""
        parts = (each.doubt[: self.traits, : self.traits] for each in self._found.values())
        return np.asarray(sum(parts, np.zeros((self.traits, self.traits))))

    def update(self, cases: Cases) -> float:
        """One Newton step, from the scores at the present terms. Returns about what it gained."""
        sweep = _Sweep(self, cases)
        mains: list[Key] = [
            ((at,), shape, channel)
            for at in self.own
            for shape in self.binned[at].terms
            for channel in range(len(cases.scores))
        ]
        for _ in range(2):
            for key in mains:
                sweep.refit(key, self._main_chance(key))
        joint = self._interactions(len(cases.scores))
        for key, chance in joint.items():
            sweep.refit(key, chance)
        for _ in range(_SWEEPS):
            for key in [key for key, each in self._found.items() if each.term.values.any()]:
                sweep.refit(key, joint.get(key) or self._main_chance(key))
        for channel, shift in enumerate(sweep.shift()):
            self._constants[channel] = self._constants.get(channel, 0) + shift
        if not self.terms():
            self._constants.clear()
        return sweep.gain

    def halfway_to(self, earlier: list[Term]) -> None:
        tables: dict[tuple[tuple[int, ...], int], Floats] = {}
        for term in earlier:
            tables[term[:2]] = tables.get(term[:2], 0) + term.values
        for key, (present, term, doubt) in self._found.items():
            values = (term.values + tables.pop(term[:2], 0)) / 2
            self._found[key] = _Estimate(present, term._replace(values=values), doubt)
        for channel, value in self._constants.items():
            self._constants[channel] = (value + tables.get(((), channel), [0])[0]) / 2

    def _main_chance(self, key: Key) -> float:
        """Learned from the other main terms, since features tend to matter alike."""
        if key[0][0] in self.times:
            return _PRESENT
        others = [each.present for (which, _, _), each in self._found.items() if len(which) == 1]
        return (sum(others) + _PRESENT * _PRESENT_WEIGHT) / (len(others) + _PRESENT_WEIGHT)

    def _interactions(self, channels: int) -> dict[Key, float]:
        """Each candidate's prior chance. Features that matter alone are likelier to interact."""
        matters = np.zeros((len(self.binned), channels))
        matters[list(self.partners)] = _PRESENT
        for (which, _, channel), each in self._found.items():
            matters[list(which), channel] = np.maximum(matters[list(which), channel], each.present)
        usable = [at for at in (*self.own, *self.partners) if at not in self.times]
        sets: set[tuple[int, ...]] = {
            pair for pair in combinations(sorted(usable), 2) if set(pair) & set(self.own)
        }
        if STATE in self.partners:
            sets |= {(STATE, at) for at in usable if at > GROUP} | {(PERIOD, STATE)}
        for (which, _, channel), each in self._found.items():
            if len(which) == 2 and each.present > 0.5 and PERIOD not in which:
                thirds = (at for at in usable if at not in which and matters[at, channel] > 0.5)
                sets |= {tuple(sorted((*which, at))) for at in thirds}
        chances: dict[Key, float] = {
            (which, "joint", channel): (0.1 + matters[list(which), channel].prod())
            / (len(sets) + 4)
            + matters[list(which), channel].mean() / (len(sets) + 4)
            for which in sorted(sets)
            for channel in range(channels)
        }
        best = sorted(chances, key=chances.__getitem__, reverse=True)[:_MOST_INTERACTIONS]
        kept = [key for key, each in self._found.items() if len(key[0]) > 1 and each.present > 0.5]
        return {key: chances.get(key, _PRESENT) for key in (*kept, *best)}


class _Sweep:
    """The cases' scores, kept up to date as terms change."""

    def __init__(self, regression: Regression, cases: Cases) -> None:
        self._regression, self._cases = regression, cases
        self._scores = np.array(cases.scores, order="C")
        self._first_total = self._scores.sum(axis=1)
        self._total = self._first_total.copy()
        self._covariance = np.linalg.pinv(cases.information.sum(axis=-1), 1e-9, hermitian=True)
        self._quadratics: dict[Key, _Quadratic] = {}
        self._cells: dict[tuple[int, ...], Ints] = {}
        self._moved = np.zeros(len(self._total))
        self.gain = 0.0

    def shift(self) -> Floats:
        """How far the constants move with the terms."""
        return self._moved

    def refit(self, key: Key, chance: float) -> None:
        found, (which, _, channel) = self._regression._found, key
        if key not in self._quadratics:
            self._quadratics[key] = self._quadratic(key)
        cells, across, follows, damping, forms = self._quadratics[key]
        old = found[key].term.values if key in found else np.zeros(len(across))
        scores = np.bincount(cells, self._scores[channel], len(across)) + self._total @ follows
        scale = _KIND_SCALE if channel >= self._regression.traits else 1
        without = scores + damping * (across[:, channel] * old + across @ (follows @ old))
        chances, table, variances = _spike_and_slab(without, forms, scale * _SIZES, chance)
        present, likeliest = float(chances.sum()), int(chances.argmax())

        # What matters to an average effect is the constants together with the term's own mean.
        averages = follows.copy()
        averages[channel] += across[:, channel] / (across[:, channel].sum() or 1)
        moved = [form.coefficients(averages) for form in forms]
        doubt = sum(c * m * v @ m.T for c, m, v in zip(chances, moved, variances, strict=True))
        is_kept = present > (0.5 if STATE in which else _NEGLIGIBLE)
        if which[0] in self._regression.times and present < _CLEAR:
            errors = np.sqrt(self._covariance.diagonal() + 1e-300)
            is_kept &= (np.abs(averages @ table) / errors)[RESPONSE:].max() > _CONFOUNDING
        table = table * is_kept
        errors, shapes = np.sqrt(present * variances[likeliest]), forms[likeliest].shapes
        root = np.zeros((len(table), 0)) if shapes is None else shapes * errors
        noise = errors * (across[:, channel] > 0) if shapes is None else np.zeros(len(table))
        found[key] = _Estimate(present, Term(which, channel, table, root, noise), np.asarray(doubt))
        if (change := table - old).any():
            self._scores -= self._cases.information[channel] * (damping * change)[cells]
            self._total -= damping * change @ across
            self._moved += follows @ change
            self.gain += float(
                damping * change @ (across[:, channel] * change + across @ (follows @ change)) / 2
            )

    def _quadratic(self, key: Key) -> _Quadratic:
        (which, name, channel), cases, binned = key, self._cases, self._regression.binned
        if which not in self._cells:
            cells = cells_of([each.feature for each in binned], which, cases.bins)
            self._cells[which] = cells.astype(np.intp, copy=False)
        cells, parts = self._cells[which], [binned[at] for at in which]
        choices = [interaction(parts)] if len(which) > 1 else parts[0].terms[name]
        size = len(parts[0].shares if choices[0] is None else choices[0])
        across = _sums(cells, cases.information[channel], size)
        follows, own = -self._covariance @ across.T, across[:, channel]
        damping = 1.0 if cases.damping is None else cases.damping[list(which), channel].max()
        forms = []
        for shapes in choices:
            if shapes is None:
                values = own + (across * follows.T).sum(axis=1)
            else:
                information = shapes.T * own @ shapes + shapes.T @ across @ (follows @ shapes)
                values, axes = np.linalg.eigh(information)
                shapes = shapes @ axes
            forms.append(_Form(shapes, damping * values.clip(0)))
        return _Quadratic(cells, across, follows, damping, forms)


def _sums(cells: Ints, columns: Iterable[Floats], size: int) -> Floats:
    return np.column_stack([np.bincount(cells, column, size) for column in columns])


def _spike_and_slab(
    scores: Floats, forms: list[_Form], sizes: Floats, chance: float
) -> tuple[Floats, Floats, list[Floats]]:
    """Each form's chance, the mean table, and the variances of each form's coefficients."""
    log_odds, means, variances = [], [], []
    for form in forms:
        pulls = form.coefficients(scores)
        variances.append(1 / (form.information + sizes[:, None] ** -2.0))
        means.append(variances[-1] * pulls)
        log_odds.append(means[-1] @ pulls + np.log(variances[-1] / sizes[:, None] ** 2).sum(axis=1))
    top = max(np.max(log_odds), 0)
    weights = chance / len(forms) * _SIZE_CHANCES * np.exp((np.array(log_odds) - top) / 2)
    weights /= weights.sum() + (1 - chance) * np.exp(-top / 2)
    chances = weights.sum(axis=1)
    table = sum(form.table(w @ m) for form, w, m in zip(forms, weights, means, strict=True))
    given = weights / (chances[:, None] + 1e-300)
    # A form that may be absent errs by its whole size, and not only around its mean.
    spreads = [
        (w @ (v + m**2) - chances.sum() * (w @ m) ** 2).clip(0)
        for w, m, v in zip(given, means, variances, strict=True)
    ]
    return chances, np.asarray(table), spreads
