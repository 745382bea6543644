"""A network's architecture: everything but its weights."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

from mlpx.config.schema import Config, ModelConfig
from mlpx.config.settings import untraced
from mlpx.data.encoder.base import Encoder
from mlpx.nn.activations import ACTIVATIONS
from mlpx.nn.backends.numpy import Backend
from mlpx.nn.blocks import BLOCKS
from mlpx.nn.initialisers import Initialiser
from mlpx.nn.inputs import Widths
from mlpx.nn.layers import Layers
from mlpx.nn.mup import check_mup
from mlpx.nn.network import Network
from mlpx.nn.numbering import check_freeze
from mlpx.plugins import find_part


@dataclass(frozen=True)
class Architecture:
    """A network's structure. It holds the plugins themselves, so reloading one recompiles."""

    model: ModelConfig
    widths: Widths
    output: str
    precision: str
    block: Any  # The class of each hidden layer, or else of `model.network`.
    activations: tuple[Any, ...]

    @classmethod
    def of(cls, config: Config, widths: Widths, output: str) -> "Architecture":
        model = config.model
        check_freeze(model)
        check_mup(config)
        names = model.per_layer(model.activation)
        activations = tuple(find_part("model.activation", name, ACTIVATIONS) for name in names)
        if model.network:
            block = find_part("model.network", model.network, {})
        else:
            block = find_part("model.block", model.block, BLOCKS)
        # Variants with column gates share one compiled program, whatever their column dropout.
        has_column_dropout = bool(model.column_dropout) or model.input_scale == "column"
        compiled = replace(untraced(model), column_dropout=has_column_dropout)
        return cls(compiled, widths, output, config.trainer.precision, block, activations)

    def build(
        self, xp: Backend, initialiser: Initialiser | None = None, rngs: Any = None
    ) -> Network:
        layers = Layers(xp, self.model, self.precision, initialiser or Initialiser(), rngs)
        return xp.bind(Network)(self.widths, self.block, self.activations, self.output, layers)

    @property
    def is_built_in(self) -> bool:
        """Whether it has no part of the user's, and so runs on every back end."""
        known = (*BLOCKS.values(), *ACTIVATIONS.values())
        return all(part in known for part in (self.block, *self.activations))

    @property
    def output_width(self) -> int:
        """The width of the outputs. A single sigmoid gives the log-probabilities of two classes."""
        return 2 if self.output == "sigmoid" else self.widths.outputs

    def layer_widths(self) -> list[int]:
        return [self.widths.joined(self.model), *self.model.hidden, self.widths.outputs]


def architecture_of(
    config: Config, encoder: Encoder, width: int, output: str, without: Collection[str] = ()
) -> Architecture:
    """Build the architecture for an encoder. The columns in `without` are hidden from it."""
    inputs = encoder.input_columns if without else ((), ())
    numbers, categories = (
        tuple(n for n, column in enumerate(columns) if column in without) for columns in inputs
    )
    crossed = config.model.cross and bool(encoder.crosses)
    widths = Widths(*encoder.widths, width, numbers, categories, crossed)
    return Architecture.of(config, widths, output)
