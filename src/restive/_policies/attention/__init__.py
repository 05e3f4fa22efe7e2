"""The attention planner of Wu et al. (2021), as published and in a grounded form.

Both give each arm i a value for each next state j, in the light of the joint state s:

    Vᵢ(j | s) = start(j) + basis(j) · outputsᵢ(s)

The outputs come from a network that attends over the arms. The joint Q-factor of such values is
the sum of the arms' own, so acting greedily takes time linear in the arms.
"""

from restive._runtime.errors import require_torch

require_torch()
