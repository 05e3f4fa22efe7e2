"""Tools for arms whose state is hidden. `restive.hidden_gittins` gives their index."""

from restive._model.beliefs import filter_beliefs
from restive._model.tax import from_tax
from restive._solvers.belief_chain import BeliefChain, belief_chain
from restive._solvers.hidden_index.index import Brackets, HiddenIndex, Vectors
from restive._tasks.fit_sequences import SequenceFit, fit_sequences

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
