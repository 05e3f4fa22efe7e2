"""The full occupancy linear programs, solved by HiGHS through SciPy."""

import numpy as np
from scipy import sparse
from scipy.optimize import linprog


def _parts(problem, start):
    arms = problem.arms
    counts = np.zeros((arms.n_types, arms.n_states))
    np.add.at(counts, (arms.type_of, start), 1)
    leaving = [np.tile(np.eye(arms.n_states), arms.n_actions)] * arms.n_types
    entering = arms.transitions.reshape(arms.n_types, -1, arms.n_states).mT
    leave, enter = (sparse.block_diag([*map(sparse.coo_array, b)]) for b in (leaving, entering))
    costs = np.broadcast_to(np.array(problem.costs)[:, None], arms.rewards.shape).reshape(1, -1)
    return counts.ravel(), leave.tocsr(), enter.tocsr(), costs, arms.rewards.ravel()


def _maximum(problem, rewards, flow, supply, spending, budgets):
    if problem.spend == "exactly":
        rows = {"A_eq": sparse.vstack([flow, spending]), "b_eq": np.r_[supply, budgets]}
    else:
        rows = {"A_eq": flow, "b_eq": supply, "A_ub": spending, "b_ub": budgets}
    result = linprog(-rewards, **rows, method="highs")
    assert result.success, result.message
    return -result.fun


def relaxed_value(problem, start):
    """The budget holds on average. At discount 1 this is the multichain program."""
    counts, leave, enter, costs, rewards = _parts(problem, start)
    if problem.discount < 1:
        flow, budget = leave - problem.discount * enter, problem.budget / (1 - problem.discount)
        return _maximum(problem, rewards, flow, counts, costs, [budget])
    flow = sparse.block_array([[leave - enter, None], [leave, leave - enter]])
    rewards, costs = np.r_[rewards, 0 * rewards], np.c_[costs, 0 * costs]
    return _maximum(problem, rewards, flow, np.r_[0 * counts, counts], costs, [problem.budget])


def finite_horizon_value(problem, start, horizon):
    """The budget holds in expectation in each period."""
    counts, leave, enter, costs, rewards = _parts(problem, start)
    now, before = sparse.eye_array(horizon), sparse.eye_array(horizon, k=-1)
    flow = sparse.kron(now, leave) - sparse.kron(before, enter)
    supply = np.pad(counts, (0, len(counts) * (horizon - 1)))
    rewards = np.kron(problem.discount ** np.arange(horizon), rewards)
    budgets = [problem.budget] * horizon
    return _maximum(problem, rewards, flow, supply, sparse.kron(now, costs), budgets)
