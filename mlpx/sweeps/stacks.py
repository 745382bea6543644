"""Groups a sweep's trials into batches, which train stacked under vmap or one by one."""

import math
import os
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from mlpx.engine.devices import Devices
from mlpx.errors import UsageError
from mlpx.machine import cores
from mlpx.training.experiment import Experiment
from mlpx.training.training_data import prepared_key

LARGEST_STACK = 256
# On a CPU a larger stack is no quicker, takes more memory, and waits for its last trial.
LARGEST_CPU_STACK = 16
# A trial keeps its lock and TensorBoard's events open. The spare ones are for everything else.
FILES_PER_TRIAL, SPARE_FILES = 2, 96


class Limits(NamedTuple):
    """A trial's limits on how it is batched with others."""

    alike: Hashable  # Equal for trials that can share a stack.
    stack: int  # The most trials in its batch.
    workers: int  # The most batches at once.


ALONE = Limits(None, 1, 10**5)


def limits_of(experiment: Experiment) -> Limits:
    asked, devices = experiment.config.sweep.workers, experiment.devices
    can_be_open = (_open_file_limit() - SPARE_FILES) // FILES_PER_TRIAL
    # An accelerator takes one stack at a time. On a CPU, each core takes a trial or a stack.
    whole = len(devices.all) > 1 or (experiment.stacks and devices.platform != "cpu")
    places = len(places_for(experiment))
    memories = 1 if devices.platform == "cpu" else places
    fit = max(
        min(max(devices.memory // 2 // experiment.bytes_needed, 1) * memories, can_be_open), 1
    )
    slots = min(places if whole else max(cores(), places), fit, asked or fit)
    # Streamed rows come in an order that depends on the trial's seed.
    if not experiment.stacks or experiment.plan["block_batches"]:
        return Limits(None, 1, slots if whole else min(asked or slots, fit))
    at_once = min(asked or (LARGEST_STACK if whole else LARGEST_CPU_STACK) * slots, fit)
    return Limits(sharing_key(experiment), at_once // slots, slots)


def on_a_cluster(experiment: Experiment) -> Limits:
    """Only group the trials. Each worker knows its own limits."""
    if experiment.data.on_disk:
        raise UsageError(
            "a cluster's workers hold the data in memory, and this table is kept on disk.",
            "Raise dataset.memory_gb, or train on this machine.",
        )
    return Limits(sharing_key(experiment), ALONE.workers, 1)


def places_for(experiment: Experiment) -> list[Devices]:
    """Return the devices to spread trials over. Threads on a CPU already share all of it."""
    devices = experiment.devices
    spread = experiment.stacks or devices.platform != "cpu" or len(devices.all) > 1
    return devices.alike if spread else [devices]


def sharing_key(experiment: Experiment) -> Hashable:
    """Return a key that is equal for trials that share their data and their compiled programs."""
    programs = tuple(variant.program for variant in experiment.variants)
    return data_key(experiment), programs, experiment.plan["batch_size"], experiment.devices


def data_key(experiment: Experiment) -> Hashable:
    return prepared_key(experiment.config), experiment.data.encoder_json


def _open_file_limit() -> int:
    """Return the limit on open files: 256 by default on macOS, and 8,192 on Windows."""
    limit = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return limit if limit > 0 else 8192


def in_batches(limits: Mapping[int, Limits]) -> tuple[list[list[int]], int]:
    """Group trials into batches, and count the workers. Equal stacks share a compiled program."""
    workers = min((each.workers for each in limits.values()), default=1)
    groups: dict[Hashable, list[int]] = {}
    for number, each in limits.items():
        groups.setdefault(each.alike, []).append(number)
    batches = []
    for numbers in groups.values():
        count = math.ceil(len(numbers) / min(limits[number].stack for number in numbers))
        count = min(max(count, workers // len(groups)), len(numbers))
        batches += [batch.tolist() for batch in np.array_split(numbers, count)]
    return batches, workers
