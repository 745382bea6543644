"""A network without its weights: all that decides its shapes and its computation."""

import functools
from dataclasses import dataclass, replace
from typing import Any

import jax
from flax import nnx

from mlpx.config.schema import Config, ModelConfig
from mlpx.config.settings import untraced
from mlpx.nn.activations import ACTIVATIONS
from mlpx.nn.blocks import BLOCKS
from mlpx.nn.initialisers import Initialiser
from mlpx.nn.inputs import Widths
from mlpx.nn.layers import NO_KEYS, Layers
from mlpx.nn.network import Network
from mlpx.nn.numbering import check_freeze
from mlpx.nn.weights import Weights, named_variables, weights_of, with_keys
from mlpx.plugins import find_part


@dataclass(frozen=True)
class Architecture:
    """It holds the parts and not their names, so a reloaded module of the user's is a new one."""

    model: ModelConfig
    widths: Widths
    output: str
    precision: str
    block: Any
    activations: tuple[Any, ...]

    @classmethod
    def of(cls, config: Config, widths: Widths, output: str) -> "Architecture":
        model = config.model
        check_freeze(model)
        names = model.per_layer(model.activation)
        activations = tuple(find_part("model.activation", name, ACTIVATIONS) for name in names)
        block = find_part("model.block", model.block, BLOCKS)
        # Kinds with gates share one compiled program, whether or not they close any.
        closes = bool(model.column_dropout) or model.input_scale == "column"
        compiled = replace(untraced(model), least_rows=0, most_rows=None, column_dropout=closes)
        return cls(compiled, widths, output, config.trainer.precision, block, activations)

    def build(self, initialiser: Initialiser, seed: int = 0) -> Network:
        """`seed` is for a block of the user's, which draws from Flax's random streams."""
        rngs = NO_KEYS if self.block in BLOCKS.values() else nnx.Rngs(seed)
        layers = Layers(self.model, self.precision, initialiser, rngs)
        return Network(self.widths, self.block, self.activations, self.output, layers)

    def network(self, weights: Weights, *, training: bool = False) -> Network:
        graph, abstract, _ = _abstract(self)
        named = weights.params | weights.batch_stats
        arrays = [named[name] for name in named_variables(abstract)]
        state = jax.tree.unflatten(jax.tree.structure(abstract), arrays)
        network = nnx.merge(graph, with_keys(state, abstract))
        network.train() if training else network.eval()
        for number, block in enumerate(network.hidden, start=1):
            if number in self.model.freeze:
                block.eval()  # Its batch norm goes by the running statistics.
        return network

    def shapes(self) -> Weights:
        return _abstract(self)[2]

    @property
    def estimate_width(self) -> int:
        """One sigmoid gives the log-probabilities of two classes."""
        return 2 if self.output == "sigmoid" else self.widths.outputs

    def layer_widths(self) -> list[int]:
        return [self.widths.joined(self.model), *self.model.hidden, self.widths.outputs]

    def parameters(self) -> int:
        """Of one network."""
        return sum(array.size for array in self.shapes().params.values())


@functools.lru_cache(maxsize=256)
def _abstract(architecture: Architecture) -> tuple[nnx.GraphDef[Network], nnx.State, Weights]:
    """The network's graph, and its variables' shapes as Flax and as the engine hold them."""
    graphs = []

    def variables() -> tuple[nnx.State, Weights]:
        network = architecture.build(Initialiser())
        graphs.append(nnx.graphdef(network))
        return nnx.state(network), weights_of(network)

    state, weights = jax.eval_shape(variables)
    return graphs[0], state, weights
