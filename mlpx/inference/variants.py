"""The trained networks of one kind, and the two ways to run them: in NumPy, and compiled by JAX.

JAX takes a second to import, so only what needs it imports it.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from mlpx.config.schema import Config
from mlpx.config.settings import own_code
from mlpx.data.encoder.base import Encoder
from mlpx.nn.architecture import Architecture, architecture_of
from mlpx.nn.backends.numpy import NUMPY, Backend, load, padded, slots
from mlpx.nn.network import Network
from mlpx.nn.weights import Weights
from mlpx.tasks import Task

if TYPE_CHECKING:
    from mlpx.engine.devices import Devices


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
    def architecture(self) -> Architecture:
        return architecture_of(self.config, self.encoder, self.task.width, self.task.output)

    @cached_property
    def networks(self) -> list[Weights]:

        def part(arrays: dict[str, np.ndarray], start: str) -> dict[str, np.ndarray]:
            return {k.removeprefix(start): v for k, v in arrays.items() if k.startswith(start)}

        return [Weights(part(one, "params/"), part(one, "batch_stats/")) for one in self.arrays]

    @cached_property
    def _devices(self) -> "Devices":
        from mlpx.engine.devices import find_devices

        return find_devices(self.config.trainer.device, moved=True)

    @cached_property
    def has_user_code(self) -> bool:
        return bool(own_code(self.config, NETWORK_CODE))

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the arrays that each network must have."""
        if not self.has_user_code:
            found = slots(self.architecture.build(NUMPY))
            return {name: getattr(module, field).shape for name, module, field in found}
        from mlpx.nn.backends.flax import weight_shapes
        from mlpx.nn.backends.flax_state import named_arrays

        return {name: a.shape for name, a in named_arrays(weight_shapes(self.architecture)).items()}

    def on(self, xp: Backend) -> list[Network]:
        """Its networks on the NumPy or the ONNX back end."""
        return [load(self.architecture.build(xp), arrays) for arrays in self.arrays]

    @cached_property
    def _in_numpy(self) -> list[Network]:
        return self.on(NUMPY)

    def run(self, numbers: np.ndarray, codes: np.ndarray, layer: int = 0) -> ByNetwork:
        """The outputs, or a hidden `layer`'s values. In NumPy, unless a part is the user's."""
        if self.has_user_code:
            return self.run_compiled(numbers, codes, layer)
        inputs = padded(numbers), padded(codes)
        results = (network.with_activations(*inputs) for network in self._in_numpy)
        each = [hidden[layer - 1] if layer else last for last, hidden in results]
        return np.array(each, float)[:, : len(numbers)]

    def run_compiled(self, numbers: np.ndarray, codes: np.ndarray, layer: int = 0) -> ByNetwork:
        from mlpx.engine.forward import estimates_of

        return estimates_of(self.architecture, self._placed, numbers, codes, self._devices, layer)

    def modules(self) -> list[Any]:
        """New Flax modules, so that changing one changes no answer."""
        import jax

        from mlpx.nn.backends.flax import flax_network

        architecture = replace(self.architecture, precision="float32")
        return [flax_network(architecture, jax.device_put(weights)) for weights in self.networks]

    @cached_property
    def _placed(self) -> list[Weights]:
        return self._devices.put(self.networks)
