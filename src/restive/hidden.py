"""Tools for arms whose state is hidden. `restive.hidden_gittins` gives their index."""

from restive._core.beliefs import filter_beliefs
from restive._core.tax import from_tax
from restive._estimation.hmm.fit_sequences import SequenceFit, fit_sequences
from restive._solvers.pomdp.belief_chain import BeliefChain, belief_chain
from restive._solvers.pomdp.hidden_index import Brackets, HiddenIndex, Vectors

__all__ = [
    "BeliefChain",
    "Brackets",
    "HiddenIndex",
    "SequenceFit",
    "Vectors",
    "belief_chain",
    "filter_beliefs",
    "fit_sequences",
    "from_tax",
]
