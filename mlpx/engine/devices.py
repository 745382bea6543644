"""Finds the devices that a run asks for."""

import functools
import logging
import os
import re
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec, make_single_device_sharding

from mlpx.engine.hosts import GROUP
from mlpx.errors import UsageError, counted, install_hint
from mlpx.machine import memory_bytes

EXTRAS = {"gpu": "cuda", "tpu": "tpu"}
# How JAX says that a back end is not installed, or has no hardware.
ABSENT = re.compile("Unknown backend|Failed to open libtpu")
ON_CPU = "To train on the CPU alone: trainer.device=cpu"


@dataclass(frozen=True)
class Devices:
    """The devices that share a run's batches."""

    all: tuple[Any, ...]
    # JAX's error, if these replace devices that failed to start.
    failure: str = field(default="", compare=False)

    @property
    def platform(self) -> str:
        return self.all[0].platform

    @property
    def name(self) -> str:
        kind = self.all[0].device_kind
        hosts = len({each.process_index for each in self.all})
        return (
            f"{len(self.all)} x " * (len(self.all) > 1) + kind + f" on {hosts} hosts" * (hosts > 1)
        )

    @property
    def first(self) -> "Devices":
        """The first of them that is on this host."""
        return Devices((next(d for d in self.all if d.process_index == jax.process_index()),))

    @property
    def alike(self) -> list["Devices"]:
        """This host's devices of this type, in groups of this size. A sweep uses them all."""
        found, size = jax.local_devices(backend=self.platform), len(self.all)
        starts = range(0, len(found) - size + 1, size)
        return [replace(self, all=tuple(found[start : start + size])) for start in starts]

    @property
    def memory(self) -> int:
        """The bytes of memory on the first device. For a CPU, that is the machine's memory."""
        if GROUP.meets:
            return GROUP.memory
        return (self.first.all[0].memory_stats() or {}).get("bytes_limit") or memory_bytes()

    @property
    def replicated(self) -> jax.sharding.Sharding:
        return self._sharding() if len(self.all) > 1 else make_single_device_sharding(self.all[0])

    @property
    def batch_sharding(self) -> NamedSharding | None:
        return self._sharding("rows") if len(self.all) > 1 else None

    def put(self, tree: Any) -> Any:
        if (sharding := self.replicated).is_fully_addressable:
            return jax.device_put(tree, sharding)
        # Every host has the same values. `device_put` would check that, and wait for the others.
        arrays = jax.tree.map(np.asarray, tree)
        return jax.tree.map(
            lambda a: jax.make_array_from_callback(a.shape, sharding, a.__getitem__), arrays
        )

    def _sharding(self, *axes: str) -> NamedSharding:
        return NamedSharding(Mesh(np.array(self.all), ("rows",)), PartitionSpec(*axes))


def find_devices(
    platform: str = "auto", count: int = 1, *, allow_other_devices: bool = False
) -> Devices:
    """Find the devices. If they are missing, `allow_other_devices` takes this machine's own."""
    found, reason = _devices_of(platform)
    failure = ""
    if reason and (platform == "auto" or not ABSENT.search(reason)):
        failure = f"JAX could not start its devices: {reason}"
    if reason and allow_other_devices:
        found = _devices_of("auto")[0] or _devices_of("cpu")[0]
    if not found and failure:
        raise UsageError(failure, ON_CPU if platform != "cpu" else None)
    if not found:
        raise UsageError(
            f"trainer.device={platform}, but JAX finds no {platform.upper()} here.",
            f"JAX says: {reason}",
            install_hint(EXTRAS[platform]) if platform in EXTRAS else "Check JAX_PLATFORMS.",
            "For an older NVIDIA driver or card, the extra is cuda12."
            if platform == "gpu"
            else None,
            "Or train on what there is: trainer.device=auto",
        )
    if GROUP.meets:
        everywhere = jax.devices(found[0].platform)
        if count not in (1, len(found), len(everywhere)) and not allow_other_devices:
            raise UsageError(
                f"trainer.devices={count}, but a run on several hosts takes all {len(everywhere)}."
            )
        return Devices(tuple(everywhere), failure)
    if len(found) < count and not allow_other_devices:
        raise UsageError(
            f"trainer.devices={count}, but JAX finds {counted(len(found), 'device')}.",
            f"To simulate them on a CPU, set JAX_NUM_CPU_DEVICES={count} and trainer.device=cpu",
        )
    return Devices(tuple(found[:count]), failure)


def _devices_of(platform: str) -> tuple[list[Any], str]:
    """Return the devices of a platform, or else JAX's reason for having none."""
    if (reason := _start_back_ends()) and platform != "cpu":
        return [], reason
    try:
        return jax.local_devices(backend=None if platform == "auto" else platform), ""
    except (RuntimeError, AssertionError) as error:
        if reason:
            return [], reason
        # Asked for "gpu", JAX says only that there is none. Asked for "cuda", it says why.
        closer = _devices_of("cuda")[1] if platform == "gpu" else ""
        return [], closer if closer and not ABSENT.search(closer) else str(error)


@functools.cache
def _start_back_ends() -> str:
    """Start JAX and return any error. JAX reports it only once, and then falls back on the CPU."""
    failures: list[str] = []

    def note(record: logging.LogRecord) -> bool:
        """Catch the error of a plugin that cannot start, such as CUDA's, which JAX only logs."""
        if failed := "plugin configuration error" in str(record.msg) and record.exc_info:
            failures.append(f"{failed[1]} ({''.join(map(str, record.args or ())) or 'a plugin'})")
        return not failed

    (logger := logging.getLogger("jax._src.xla_bridge")).addFilter(note)
    try:
        on_cpu = jax.local_devices()[0].platform == "cpu"
    except RuntimeError as error:
        return failures[0] if failures else str(error)
    except AssertionError:  # With JAX_PLATFORMS=cuda and no card, it skips every back end.
        return f"JAX_PLATFORMS={jax.config.values['jax_platforms']} names none that is here."
    finally:
        logger.removeFilter(note)
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    wants_cpu = hidden or jax.config.values["jax_platforms"] == "cpu"
    return failures[0] if failures and on_cpu and not wants_cpu else ""
