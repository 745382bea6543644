"""Compiles a function once for each set of shapes, however many threads ask at the same time."""

import functools
import hashlib
import re
import threading
from collections.abc import Callable, Hashable
from typing import Any

import jax
import numpy as np

from mlpx.engine.compile_cache import CACHE
from mlpx.engine.xla_options import Options
from mlpx.plugins import USED


class Compiled:
    """A jitted function with a cache of its executables, keyed by the arguments' shapes."""

    def __init__(self, jitted: Any, description: str, sharding: Any, options: Options) -> None:
        """The `description` must tell it from any other function made of mlpx's own code."""
        self._jitted, self._description, self._options = jitted, description, dict(options)
        self._devices = sorted(sharding.device_set, key=lambda device: device.id)
        self._lock = threading.Lock()
        self._executables: dict[Hashable, Any] = {}

    def __call__(self, shapes: Hashable, *arguments: Any) -> Any:
        """Call the function. The key `shapes` must differ whenever a recompilation is needed."""
        if shapes not in self._executables:
            with self._lock:
                if shapes not in self._executables:
                    self._executables[shapes] = self._executable(arguments)
        return self._executables[shapes](*arguments)

    def _executable(self, arguments: tuple[Any, ...]) -> Any:
        lowered = functools.cache(lambda: self._jitted.lower(*arguments))
        if not CACHE.is_on:
            return self._compile(lowered())
        description = f"{self._description} {jax.tree.map(jax.typeof, arguments)}"
        if USED:  # A user's part may depend on anything, so only its trace describes it.
            # JAX leaves large constants out of the text, and has no public name for them.
            constants = (np.asarray(each).tobytes() for each in lowered()._lowering.const_args)
            description += lowered().as_text() + hashlib.sha256(b"".join(constants)).hexdigest()
        return CACHE.get(description, self._devices, lambda: self._compile(lowered()))

    def _compile(self, lowered: Any) -> Any:
        """Compile, and drop any option that this version of XLA rejects."""
        while True:
            try:
                return lowered.compile(self._options)
            except jax.errors.JaxRuntimeError as error:
                if not (refused := [name for name in self._options if name in str(error)]):
                    raise
                self._options = {k: v for k, v in self._options.items() if k not in refused}


_lock = threading.Lock()


def compiled(
    function: Callable[..., Any],
    constants: tuple[Hashable, ...],
    sharding: jax.sharding.Sharding,
    options: Options,
    *,
    stacked: tuple[int | None, ...] | None = None,
    donate: bool = False,
) -> Compiled:
    """Compile `function` with its leading `constants` bound, under vmap if `stacked` has axes."""
    with _lock:
        return compiled_once(function, constants, sharding, options, stacked, donate)


@functools.lru_cache(maxsize=64)
def compiled_once(
    function: Callable[..., Any],
    constants: tuple[Hashable, ...],
    sharding: jax.sharding.Sharding,
    options: Options,
    stacked: tuple[int | None, ...] | None,
    donate: bool,
) -> Compiled:
    bound: Any = functools.partial(function, *constants)
    bound.__name__ = function.__name__
    jitted = jax.jit(
        jax.vmap(bound, in_axes=stacked) if stacked else bound,
        in_shardings=sharding,
        out_shardings=sharding,
        donate_argnums=(0,) if donate else (),
    )
    # A function's address differs between processes, and the settings beside it give its name.
    description = re.sub(r" at 0x\w+>", ">", repr((function, constants, options, stacked, donate)))
    return Compiled(jitted, description, sharding, options)
