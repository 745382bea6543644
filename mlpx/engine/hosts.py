"""Keeps the hosts of one run in step, over `jax.distributed`.

The hosts meet before training, and before each stretch of it. Each then shows the others a token,
so all learn at the same point that one has stopped or differs. Otherwise they would hang.
"""

import atexit
import hashlib
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np

from mlpx.errors import RunError, UsageError

JOIN_SECONDS = 300
STDOUT = 1
LOOPBACK = ("127.", "localhost:", "[::1]:")


@dataclass
class Group:
    """This process's view of the hosts. A run on one host never meets."""

    meets: bool = False
    memory: int = 0  # The least that any host's device has, so that all plan alike.

    def agree(self, token: object) -> bool:
        """Return whether all hosts have shown this token. After a no, they meet no more."""
        digest = np.frombuffer(hashlib.sha256(repr(token).encode()).digest(), np.uint8)
        with self.exchanging():
            self.meets = bool((_gathered(digest) == digest).all())
        return self.meets

    @contextmanager
    def exchanging(self) -> Iterator[None]:
        """After an error here, the others may be anywhere in an exchange, and cannot be met."""
        try:
            yield
        except BaseException as error:
            if self.meets:
                self.meets = False
                atexit.register(_leave_at_once)
                if re.search("Gloo|NCCL", str(error)):  # The libraries that link the hosts.
                    raise RunError(
                        "another host was lost. Go on from the last checkpoint with mlpx resume.",
                        f"JAX says: {error}",
                    ) from error
            raise


GROUP = Group()


def first_exchange(array: np.ndarray) -> np.ndarray:
    """Gather an array, and hide the greeting that Gloo then writes among the command's results."""
    kept = os.dup(STDOUT)
    try:
        with Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), STDOUT)
            return _gathered(array)
    finally:
        os.dup2(kept, STDOUT)
        os.close(kept)


def _gathered(array: np.ndarray) -> np.ndarray:
    from jax.experimental.multihost_utils import process_allgather

    return np.asarray(process_allgather(array))


def connect(hosts: int | str, host: int | None, coordinator: str | None) -> None:
    """Wait for the other hosts. It must come before any other use of JAX's devices."""
    if jax.distributed.is_initialized():  # As by an earlier run of this program.
        return
    # JAX would otherwise take SIGTERM for itself, and listen on every interface.
    jax.config.update("jax_enable_preemption_service", False)
    # With JAX 0.12, hosts hang unless their executables are identical. One that was loaded from the
    # cache is not, nor one that records another Python stack or another path of the source.
    jax.config.update("jax_enable_compilation_cache", False)
    jax.config.update("jax_traceback_in_locations_limit", 0)
    bind = coordinator if (coordinator or "").startswith(LOOPBACK) else None
    try:
        jax.distributed.initialize(
            coordinator,
            None if hosts == "auto" else int(hosts),
            host,
            cluster_detection_method=None if hosts == "auto" else "deactivate",
            initialization_timeout=JOIN_SECONDS,
            coordinator_bind_address=bind,
        )
    except ValueError as error:
        raise UsageError(
            f"trainer.hosts={hosts} finds no hosts in Slurm, MPI or a TPU pod: {error}",
            "Name them: trainer.hosts=N trainer.host=K trainer.coordinator=HOST:PORT",
        ) from None
    except RuntimeError as error:
        raise UsageError(f"this host could not join the others: {error}") from None


def _leave_at_once() -> None:
    """Skip JAX's farewell, which waits for every host. The closed sockets tell the others."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(1)
