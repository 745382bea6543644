"""The trained networks of one variant, and two ways to run them: in NumPy, or compiled by JAX.

JAX takes a second to import, so only what needs it imports it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from jaxtyping import Float

from mlpx.config.schema import Config
from mlpx.config.settings import user_code
from mlpx.data.encoder.base import Encoder
from mlpx.errors import UsageError
from mlpx.nn.architecture import Architecture, architecture_of
from mlpx.nn.backends.numpy import NUMPY, Backend, initial_arrays, load, padded
from mlpx.nn.network import Network
from mlpx.nn.weights import Weights, from_named
from mlpx.tasks import Task

if TYPE_CHECKING:
    from mlpx.engine.devices import Devices


# The only user's parts that predictions depend on.
NETWORK_CODE = ("model.network", "model.block", "model.activation")

ByNetwork = Float[np.ndarray, "networks rows width"]


@dataclass(frozen=True, eq=False)
class TrainedVariant:
    """The final networks of one variant, and its weight in the blend."""

    name: str
    config: Config
    encoder: Encoder
    task: Task
    share: float
    # Each network's arrays, by names such as params/output.bias.
    arrays: list[dict[str, np.ndarray]]

    def __getstate__(self) -> dict[str, Any]:
        """Leave cached values out of a pickle, as they may be on a device."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def architecture(self) -> Architecture:
        return architecture_of(self.config, self.encoder, self.task.width, self.task.output)

    @cached_property
    def networks(self) -> list[Weights]:
        return list(map(from_named, self.arrays))

    @cached_property
    def _devices(self) -> "Devices":
        from mlpx.engine.devices import find_devices

        return find_devices(self.config.trainer.device, allow_other_devices=True).first

    @cached_property
    def has_user_code(self) -> bool:
        return bool(user_code(self.config, NETWORK_CODE))

    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Return the shapes of the arrays that each network must have."""
        if not self.has_user_code:
            return {n: a.shape for n, a in initial_arrays(self.architecture.build(NUMPY)).items()}
        from mlpx.nn.flax_network import weight_shapes
        from mlpx.nn.trees import named_arrays

        return {name: a.shape for name, a in named_arrays(weight_shapes(self.architecture)).items()}

    def on(self, xp: Backend) -> list[Network]:
        """Return its networks on the NumPy or the ONNX back end."""
        return [load(self.architecture.build(xp), arrays) for arrays in self.arrays]

    @cached_property
    def _in_numpy(self) -> list[Network]:
        return self.on(NUMPY)

    def run(self, numbers: np.ndarray, codes: np.ndarray, layer: int = 0) -> ByNetwork:
        """Return the outputs, or a hidden `layer`'s activations. Only a user's part needs JAX."""
        if self.has_user_code:
            return self.run_compiled(numbers, codes, layer)
        inputs = padded(numbers), padded(codes)
        results = (network.with_activations(*inputs) for network in self._in_numpy)
        each = [hidden[layer - 1] if layer else last for last, hidden in results]
        return np.array(each, float)[:, : len(numbers)]

    def run_compiled(self, numbers: np.ndarray, codes: np.ndarray, layer: int = 0) -> ByNetwork:
        from mlpx.engine.forward import outputs_of

        return outputs_of(self.architecture, self._placed, numbers, codes, self._devices, layer)

    def modules(self) -> list[Any]:
        """Return new Flax modules, so that changing one changes no prediction."""
        import jax

        from mlpx.nn.flax_network import flax_network

        architecture = replace(self.architecture, precision="float32")
        with jax.ensure_compile_time_eval():  # A user's objective may load a teacher, and keep it.
            return [flax_network(architecture, jax.device_put(each)) for each in self.networks]

    def with_modules(self, modules: Iterable[Any]) -> "TrainedVariant":
        """Return a copy with the weights of these Flax modules, which must have its shapes."""
        from flax import nnx

        from mlpx.nn.backends.flax import weights_of
        from mlpx.nn.trees import named_arrays

        like, edited = self.arrays[0], []
        for module in modules:
            if not isinstance(module, nnx.Module):
                raise UsageError(f"give an edited model.network, not {type(module).__name__}.")
            arrays = named_arrays(weights_of(module))
            for name in sorted(arrays.keys() | like.keys()):
                has, needs = (np.shape(a[name]) if name in a else "absent" for a in (arrays, like))
                if has != needs:
                    raise UsageError(f"{name} is {has} in this network, and {needs} in the model.")
            edited.append({name: np.array(arrays[name], like[name].dtype) for name in like})
        return replace(self, arrays=edited)

    @cached_property
    def _placed(self) -> list[Weights]:
        return self._devices.put(self.networks)
