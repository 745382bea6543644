"""The trained networks of one kind, and the two ways to run them: in NumPy, and compiled by JAX.

JAX takes a second to import, so only what needs it imports it.
"""

from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from mlpx.config.schema import Config
from mlpx.config.settings import own_code
from mlpx.data.encoder import Encoder
from mlpx.inference.numpy_network import NumpyInputs, NumpyNetwork, Shape, in_chunks
from mlpx.tasks import Task

if TYPE_CHECKING:
    from mlpx.engine.devices import Devices
    from mlpx.nn.architecture import Architecture
    from mlpx.nn.weights import Weights

NETWORK_CODE = ("model.block", "model.activation")  # The only parts that answers depend on.

ByNetwork = Float[np.ndarray, "networks rows width"]


@dataclass(frozen=True, eq=False)
class TrainedKind:
    """The delivered networks of one kind, and how much their mean counts."""

    name: str
    config: Config
    encoder: Encoder
    task: Task
    share: float
    arrays: list[dict[str, np.ndarray]]  # Each network's, by names such as params/output.bias.

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out what is cached, which may lie on a device."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def architecture(self) -> "Architecture":
        return architecture_of(self.config, self.encoder, self.task)

    @cached_property
    def networks(self) -> list["Weights"]:
        from mlpx.nn.weights import Weights

        def part(arrays: dict[str, np.ndarray], start: str) -> dict[str, np.ndarray]:
            return {k.removeprefix(start): v for k, v in arrays.items() if k.startswith(start)}

        return [Weights(part(one, "params/"), part(one, "batch_stats/")) for one in self.arrays]

    @cached_property
    def _devices(self) -> "Devices":
        from mlpx.engine.devices import find_devices

        return find_devices(self.config.trainer.device, moved=True)

    def shapes(self) -> dict[str, Shape]:
        """Of the arrays that each network must have."""
        if self._numpy:
            return dict(self._numpy.shapes())
        from mlpx.nn.weights import named_arrays

        return {name: a.shape for name, a in named_arrays(self.architecture.shapes()).items()}

    def run(self, numbers: np.ndarray, codes: np.ndarray, layer: int = 0) -> ByNetwork:
        """The estimates, or a hidden `layer`'s values. In NumPy, unless a part is the user's."""
        if not self._numpy:
            return self.run_compiled(numbers, codes, layer)
        inputs = in_chunks(numbers), in_chunks(codes)
        each = np.array([self._numpy(arrays, *inputs, layer) for arrays in self.arrays], float)
        return each.reshape(len(each), -1, each.shape[-1])[:, : len(numbers)]

    def run_compiled(self, numbers: np.ndarray, codes: np.ndarray, layer: int = 0) -> ByNetwork:
        from mlpx.engine.forward import estimates_of

        return estimates_of(self.architecture, self._placed, numbers, codes, self._devices, layer)

    def modules(self) -> list[Any]:
        """New Flax modules, so that changing one changes no answer."""
        import jax

        architecture = replace(self.architecture, precision="float32")
        return [architecture.network(jax.device_put(weights)) for weights in self.networks]

    @cached_property
    def _numpy(self) -> NumpyNetwork | None:
        if own_code(self.config, NETWORK_CODE):
            return None
        inputs = NumpyInputs(self.config.model, *self.encoder.inputs.widths)
        return NumpyNetwork(inputs, self.task.width, self.task.output)

    @cached_property
    def _placed(self) -> list["Weights"]:
        return self._devices.put(self.networks)


def architecture_of(
    config: Config, encoder: Encoder, task: Task, without: Collection[str] = ()
) -> "Architecture":
    """The network sees nothing of the columns in `without`."""
    from mlpx.nn.architecture import Architecture
    from mlpx.nn.inputs import Widths

    inputs: Any = encoder.inputs
    groups = (inputs.numbers, inputs.categories) if without else ((), ())
    hidden = (tuple(n for n, each in enumerate(g) if each.column in without) for g in groups)
    return Architecture.of(config, Widths(*encoder.inputs.widths, task.width, *hidden), task.output)
