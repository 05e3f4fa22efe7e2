"""Drawing what the simulator alone knows: hidden arms' first states, and their symbols."""

from restive._kernels.compiling import kernel
from restive._kernels.filtering import NOTHING, Channel
from restive._kernels.sampling import settle
from restive._kernels.simd.masks import Shorts
from restive._kernels.streams import Word, period_key, word_at
from restive._runtime.arrays import Floats, Ints


@kernel
def draw_states(key: Word, beliefs: Floats, states: Shorts) -> None:
    """Fill `states [runs,N]` from `beliefs [runs,N,S]`."""
    for run in range(len(states)):
        own = period_key(key, run, 0)
        for arm in range(states.shape[1]):
            states[run, arm] = settle(beliefs[run, arm], word_at(own, arm))


@kernel
def draw_symbols(
    channel: Channel,
    key: Word,
    period: int,
    types: Ints,
    actions: Ints,
    emitting: Shorts,
    symbols: Ints,
) -> None:
    """Fill `symbols [runs,N]` with what `actions` show of the `emitting` states."""
    for run in range(len(symbols)):
        own = period_key(key, run, period + 1)
        for arm in range(symbols.shape[1]):
            arm_type, action = types[arm], actions[run, arm]
            symbols[run, arm] = NOTHING
            if channel.shows[arm_type, action]:
                chances = channel.emissions[arm_type, action, emitting[run, arm]]
                symbols[run, arm] = settle(chances, word_at(own, arm))
