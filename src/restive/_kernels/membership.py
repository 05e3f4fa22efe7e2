"""The chance that each unit belongs to each cluster of a mixture."""

import math

from restive._kernels.compiling import kernel
from restive._runtime.arrays import Floats, Ints


@kernel
def weigh_members(
    members: Ints,
    edges: Ints,
    facts: Ints,
    log_chances: Floats,
    shares: Floats,
    evidence: Floats,
    tallies: Floats,
) -> None:
    """Apply Bayes' rule to each of M `members`, whose facts are `facts[edges[n]:edges[n+1]]`.

    `log_chances [F,C]` is each fact's in each cluster. `shares [M,C]` holds log priors, and
    becomes the posteriors, which are added to `tallies [F,C]` for each fact. `evidence [M]`
    becomes the log chance of each member's facts.
    """
    clusters = shares.shape[1]
    for at in range(len(members)):
        first, last = edges[members[at]], edges[members[at] + 1]
        for place in range(first, last):
            for cluster in range(clusters):
                shares[at, cluster] += log_chances[facts[place], cluster]
        most, total = -math.inf, 0.0
        for cluster in range(clusters):
            most = max(most, shares[at, cluster])
        for cluster in range(clusters):
            shares[at, cluster] = math.exp(shares[at, cluster] - most)
            total += shares[at, cluster]
        evidence[at] = most + math.log(total)
        for cluster in range(clusters):
            shares[at, cluster] /= total
        for place in range(first, last):
            for cluster in range(clusters):
                tallies[facts[place], cluster] += shares[at, cluster]
