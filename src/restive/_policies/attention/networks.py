"""Networks from the arms' tokens to each arm's outputs."""

from collections.abc import Iterator
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn.functional import embedding, embedding_bag

from restive._policies.attention.settings import HEADS, Settings
from restive._policies.attention.tables import Tables
from restive._runtime.threads import Lock

_INDUCING_POINTS = 4
_FEED_FORWARD_GROWTH = 4
_ARMS_AT_ONCE = {"cpu": 8192, "cuda": 2**19}
_seeding = Lock()


class Network(nn.Module):
    """Maps `tokens [C,T]` and `cells [B,N]`, each arm's row of them, to outputs [B,N,F]."""

    centre: Tensor
    spread: Tensor

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("spread", torch.ones(inputs))

    def in_parts(self, tokens: Tensor, cells: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Rows of `cells` with their outputs, in parts that stay in the processor's cache."""
        return ((part, self(tokens, part)) for part in _parts(cells))

    def attention(self, tokens: Tensor, cells: Tensor) -> Tensor | None:
        """[B,N], the share of the attention that goes to each arm, if there is any."""
        return None

    def _standard(self, tokens: Tensor) -> Tensor:
        return (tokens - self.centre) / self.spread


def _parts(cells: Tensor) -> tuple[Tensor, ...]:
    return torch.split(cells, max(_ARMS_AT_ONCE[cells.device.type] // cells.shape[1], 1))


class Inducing(Network):
    """A few learned queries attend over the arms, and every arm reads what they found.

    Time is linear in the arms, and no weight depends on their number or order.
    """

    def __init__(self, inputs: int, outputs: int, width: int) -> None:
        super().__init__(inputs)
        self.embed = nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width))
        self.scores = nn.Linear(width, _INDUCING_POINTS)  # the queries times the keys
        self.values = nn.Linear(width, width)
        self.summarise = nn.Sequential(
            nn.Linear(2 * width, 2 * width), nn.ReLU(), nn.Linear(2 * width, 2 * width)
        )
        self.own = nn.Linear(width, 2 * width)
        self.head = nn.Linear(2 * width, outputs)
        self.silence()

    def silence(self) -> None:
        """Make every output zero, which leaves the relaxed values."""
        nn.init.zeros_(self.head.weight)
        nn.init.zeros_(self.head.bias)

    def forward(self, tokens: Tensor, cells: Tensor) -> Tensor:
        if cells.numel() < len(tokens):  # encode each cell or each arm, whichever are fewer
            tokens = tokens[cells.flatten()]
            cells = torch.arange(len(tokens), device=cells.device).view(cells.shape)
        return self._read(*self._encode(tokens), cells)

    def in_parts(self, tokens: Tensor, cells: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        if cells.numel() < len(tokens):
            return super().in_parts(tokens, cells)
        encoded = self._encode(tokens)
        return ((part, self._read(*encoded, part)) for part in _parts(cells))

    def attention(self, tokens: Tensor, cells: Tensor) -> Tensor:
        heights = self._heights(self.embed(self._standard(tokens[cells])))
        return (heights / heights.sum(1, keepdim=True)).mean(-1)

    def _encode(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """For each token, its terms in the means over the arms, and its own part of the output."""
        embedded = self.embed(self._standard(tokens))
        heights = self._heights(embedded)
        values = self.values(embedded).view(*heights.shape, -1) * heights.unsqueeze(-1)
        return torch.cat([values.flatten(1), heights, embedded], 1), self.own(embedded)

    def _read(self, terms: Tensor, own: Tensor, cells: Tensor) -> Tensor:
        # A softmax's weighted mean is a ratio of two plain means, and one pass takes them all.
        means, width = embedding_bag(cells, terms, mode="mean"), self.values.out_features
        weighted, totals, plain = means.tensor_split([width, -width], 1)
        found = weighted.view(*totals.shape, -1) / totals.unsqueeze(-1)
        summary = self.summarise(2 * torch.cat([found.flatten(1), plain], 1))
        outputs: Tensor = self.head(embedding(cells, own).add_(summary.unsqueeze(1)).relu_())
        return outputs

    def _heights(self, embedded: Tensor) -> Tensor:
        heights: Tensor = self.scores(embedded).clamp(-20, 20).exp()
        return heights


class Transformer(Network):
    """The paper's network: one encoder layer with full self-attention, then a sigmoid."""

    def __init__(self, inputs: int, outputs: int, width: int, *, squashed: bool) -> None:
        super().__init__(inputs)
        self.embed = nn.Linear(inputs, width)
        self.encoder = nn.TransformerEncoderLayer(
            width, HEADS, _FEED_FORWARD_GROWTH * width, dropout=0, batch_first=True
        )
        self.head = nn.Sequential(nn.Linear(width, outputs), *[nn.Sigmoid()] * squashed)

    def forward(self, tokens: Tensor, cells: Tensor) -> Tensor:
        outputs: Tensor = self.head(self.encoder(self.embed(self._standard(tokens[cells]))))
        return outputs

    def attention(self, tokens: Tensor, cells: Tensor) -> Tensor:
        embedded = self.embed(self._standard(tokens[cells]))
        shares: Tensor = self.encoder.self_attn(embedded, embedded, embedded)[1].mean(1)
        return shares


class Perceptron(Network):
    """Two hidden layers over all arms' tokens, with as many neurons as the encoder layer."""

    def __init__(self, inputs: int, outputs: int, width: int, arms: int) -> None:
        super().__init__(inputs)
        hidden = (1 + _FEED_FORWARD_GROWTH) * width // 2
        self.layers = nn.Sequential(
            *(nn.Flatten(), nn.Linear(arms * inputs, hidden), nn.ReLU()),
            *(nn.Linear(hidden, hidden), nn.ReLU()),
            *(nn.Linear(hidden, arms * outputs), nn.Sigmoid(), nn.Unflatten(1, (arms, outputs))),
        )

    def forward(self, tokens: Tensor, cells: Tensor) -> Tensor:
        outputs: Tensor = self.layers(self._standard(tokens[cells]))
        return outputs


class Static(Network):
    """One weight for each arm and state, whatever the other arms do."""

    def __init__(self, inputs: int, outputs: int, arms: int) -> None:
        super().__init__(inputs)
        self.logits = nn.Parameter(torch.zeros(arms, outputs))

    def forward(self, tokens: Tensor, cells: Tensor) -> Tensor:
        return self.logits.sigmoid().expand(len(cells), -1, -1)


def new_network(settings: Settings, tables: Tables, arms: int, seed: int) -> Network:
    """An untrained network on the CPU. PyTorch's global random state is left as it was."""
    shape = (tables.tokens.shape[-1], tables.basis.shape[-1])
    with _seeding, torch.random.fork_rng(devices=[]), torch.device("cpu"):
        torch.default_generator.manual_seed(seed)
        network: Network
        if settings.variant == "grounded":
            network = Inducing(*shape, settings.width)
        elif settings.ablation == "static":
            network = Static(*shape, arms)
        elif settings.ablation == "mlp":
            network = Perceptron(*shape, settings.width, arms)
        else:
            network = Transformer(*shape, settings.width, squashed=settings.ablation is None)
    return network.float()


def weights_of(network: Network) -> dict[str, NDArray[Any]]:
    return {name: tensor.cpu().numpy() for name, tensor in network.state_dict().items()}


def network_with(
    weights: dict[str, NDArray[Any]], settings: Settings, tables: Tables, arms: int
) -> Network:
    """Undo `weights_of`. Raises ValueError if the weights are not those of such a network."""
    network = new_network(settings, tables, arms, seed=0)
    try:
        network.load_state_dict(
            {name: torch.tensor(array, device="cpu") for name, array in weights.items()}
        )
    except RuntimeError as error:
        raise ValueError(error) from error
    return network
