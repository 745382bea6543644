"""Finds the devices that a run asks for."""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec, SingleDeviceSharding

from mlpx.errors import UsageError, counted, install_hint
from mlpx.machine import memory_bytes

EXTRAS = {"gpu": "cuda", "tpu": "tpu"}


@dataclass(frozen=True)
class Devices:
    """The devices that share a run's batches."""

    all: tuple[Any, ...]

    @property
    def platform(self) -> str:
        return self.all[0].platform

    @property
    def name(self) -> str:
        kind = self.all[0].device_kind
        return kind if len(self.all) == 1 else f"{len(self.all)} x {kind}"

    @property
    def first(self) -> "Devices":
        return Devices(self.all[:1])

    @property
    def memory(self) -> int:
        """An accelerator's bytes. A CPU has the machine's."""
        return (self.all[0].memory_stats() or {}).get("bytes_limit") or memory_bytes()

    @property
    def everywhere(self) -> jax.sharding.Sharding:
        return self._sharding() if len(self.all) > 1 else SingleDeviceSharding(self.all[0])

    @property
    def by_row(self) -> NamedSharding | None:
        return self._sharding("rows") if len(self.all) > 1 else None

    def put(self, tree: Any) -> Any:
        return jax.device_put(tree, self.everywhere)

    def _sharding(self, *axes: str) -> NamedSharding:
        return NamedSharding(Mesh(np.array(self.all), ("rows",)), PartitionSpec(*axes))


def find_devices(kind: str = "auto", count: int = 1, *, moved: bool = False) -> Devices:
    """If the run may have `moved` to another machine, absent devices give way to those here."""
    try:
        found = jax.local_devices(backend=None if kind == "auto" else kind)
    except RuntimeError:
        if not moved:
            raise UsageError(
                f"trainer.device={kind}, but JAX finds no {kind.upper()} here.",
                install_hint(EXTRAS[kind]) if kind in EXTRAS else "Check JAX_PLATFORMS.",
                "Or train on what there is: trainer.device=auto",
            ) from None
        found = jax.local_devices()
    if len(found) < count and not moved:
        raise UsageError(
            f"trainer.devices={count}, but JAX finds {counted(len(found), 'device')}.",
            f"To simulate them on a CPU, set JAX_NUM_CPU_DEVICES={count}",
        )
    return Devices(tuple(found[:count]))
