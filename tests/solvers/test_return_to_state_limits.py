"""The return-to-state method stops in time, with bounds that still hold."""

import numpy as np

from restive._solvers.pomdp import return_to_state


def test_a_patient_frozen_arm_stops_at_the_work_limit(monkeypatch):
    monkeypatch.setattr(return_to_state, "_MOST_WORK", 50_000_000)
    signals = np.array([[0.27, 0.45, 0.28], [0.7, 0.02, 0.28], [0.95, 0.04, 0.01]])
    rewards, belief = np.array([0.2, 1, 0]), np.array([0.76, 0.14, 0.1])
    branches = 0.99 * np.eye(3) * signals.T[:, np.newaxis]
    lower, upper = return_to_state.bracket(branches, rewards, belief, 0.99, 1e-3)
    if_seen = (0.01 * rewards @ belief + 0.99 * 0.14) / (0.01 + 0.99 * 0.14)
    assert rewards @ belief < lower < if_seen
    assert lower + 1e-3 < upper <= 1
