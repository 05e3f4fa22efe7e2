"""The distribution that a model's units are taken to come from."""

from dataclasses import dataclass, replace

import numpy as np

from restive._fitted.mixture import Histories, Mixture, weigh
from restive._fitted.random_effects import VARIANCES, Scatter
from restive._runtime.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Population:
    """Units belong to one of C clusters, often just one, and scatter around its rows.

    Attributes:
        tilts, shares: As in a `Mixture`.
        steps: [C,A,S,S], the steps that each cluster's units are expected to have made.
        looseness: [1], one over the Dirichlet weight at which units are matched to clusters.
        variances: [D,9], draws from the posterior of a `Scatter`'s variances.
        response_odds: [1], the log of the Bayes factor for units that respond differently.
    """

    tilts: Floats
    shares: Floats
    steps: Floats
    looseness: Floats
    variances: Floats
    response_odds: Floats

    @classmethod
    def of(cls, mixture: Mixture, steps: Floats, strength: float) -> "Population":
        return cls(*mixture, steps, np.array([1 / strength]), np.zeros((1, VARIANCES)), np.zeros(1))

    def with_variances(self, variances: Floats) -> "Population":
        return replace(self, variances=np.atleast_2d(variances))

    def suits(self, transitions: Floats) -> bool:
        """Whether the parts fit each other and these rows, and none is negative or infinite."""
        clusters = (len(self.shares), *transitions.shape[1:])
        shapes = clusters, clusters[:1], clusters, (1,), (len(self.variances), VARIANCES), (1,)
        return all(
            part.shape == shape and part.size and (np.isfinite(part) & (part >= 0)).all()
            for part, shape in zip(vars(self).values(), shapes, strict=True)
        )

    def centres(self, groups: Floats) -> Floats:
        """[C,G,A,S,S], each cluster's rows in each group."""
        return Mixture(self.tilts, self.shares).rows(groups)

    def scatter(self, groups: Floats, worth: Floats) -> Scatter:
        """With the mean variances. Cluster c of group g is the home c * G + g."""
        centres = self.centres(groups).reshape(-1, *groups.shape[1:])
        return Scatter(centres, np.tile(worth, (len(self.shares), 1)), self.variances.mean(axis=0))

    def memberships(self, groups: Floats, homes: Ints, counts: Floats) -> Floats:
        """[B,C], the chance of each cluster for units of these groups, with these steps."""
        if len(self.shares) == 1 or not counts.any():
            return np.broadcast_to(self.shares, (len(homes), len(self.shares)))
        strength = 1 / self.looseness[0] if self.looseness[0] else np.inf
        histories, everyone = Histories.of_counts(homes, counts), np.arange(len(homes))
        return weigh(histories, everyone, self.centres(groups), self.shares, strength).shares
