"""Decides which of a sweep's trials train together, and how many such batches run at once."""

import math
import os
from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np

from mlpx.machine import cores
from mlpx.training.experiment import Trial
from mlpx.training.training_data import prepared_key

LARGEST_STACK = 256
# A larger one is no quicker there, takes more memory, and goes on until its last trial stops.
LARGEST_CPU_STACK = 16
# A trial keeps its lock and TensorBoard's events open. The spare ones are for everything else.
FILES_A_TRIAL, SPARE_FILES = 2, 96


class Needs(NamedTuple):
    """What a trial allows of those beside it."""

    alike: Hashable  # Equal for trials that can share a stack.
    stack: int  # The most trials in its batch.
    workers: int  # The most batches at once.


ALONE = Needs(None, 1, 10**5)


def needs_of(trial: Trial) -> Needs:
    asked, devices, plan = trial.config.sweep.workers, trial.devices, trial.plan
    can_be_open = (_open_file_limit() - SPARE_FILES) // FILES_A_TRIAL
    fit = max(min(devices.memory // 2 // trial.bytes_needed, can_be_open), 1)
    # An accelerator takes one stack at a time. On a CPU, each core takes a trial or a stack.
    whole = len(devices.all) > 1 or (trial.stacks and devices.platform != "cpu")
    # Rows that come in blocks come in an order of the trial's own.
    if not trial.stacks or plan["block_batches"]:
        return Needs(None, 1, 1 if whole else min(asked or cores(), fit))
    at_once = min(asked or (LARGEST_STACK if whole else LARGEST_CPU_STACK * cores()), fit)
    workers = 1 if whole else min(cores(), at_once)
    programs = tuple(kind.program for kind in trial.kinds)
    data = prepared_key(trial.config), trial.data.encoder_json
    return Needs((data, programs, plan["batch_size"], devices), at_once // workers, workers)


def _open_file_limit() -> int:
    """On macOS it is only 256 by default. Windows has no such call, and allows 8,192."""
    limit = os.sysconf("SC_OPEN_MAX") if hasattr(os, "sysconf") else -1
    return limit if limit > 0 else 8192


def in_batches(needs: Mapping[int, Needs]) -> tuple[list[list[int]], int]:
    """From the needs of trials, by their numbers. Stacks of one size share a compiled program."""
    workers = min((each.workers for each in needs.values()), default=1)
    groups: dict[Hashable, list[int]] = {}
    for number, each in needs.items():
        groups.setdefault(each.alike, []).append(number)
    batches = []
    for numbers in groups.values():
        count = math.ceil(len(numbers) / min(needs[number].stack for number in numbers))
        count = min(max(count, workers // len(groups)), len(numbers))
        batches += [batch.tolist() for batch in np.array_split(numbers, count)]
    return batches, workers
