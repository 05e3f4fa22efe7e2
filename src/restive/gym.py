"""A Gymnasium environment over the simulator, and its agents as policies."""

from restive._runtime.errors import require

require("gymnasium", extra="gym", feature="restive.gym")

from restive._gym.agent import Agent  # noqa: E402
from restive._gym.environment import Env  # noqa: E402

__all__ = ["Agent", "Env"]
