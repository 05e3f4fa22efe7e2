"""Tools for arms whose state is hidden. `restive.hidden_gittins` gives their index."""

from restive._model.beliefs import filter_beliefs
from restive._model.tax import from_tax
from restive._solvers.belief_chain import BeliefChain, belief_chain

__all__ = ["BeliefChain", "belief_chain", "filter_beliefs", "from_tax"]
