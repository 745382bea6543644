"""Packs what a cluster's workers need of a trial, and stores the folder that comes back."""

import json
import sys
from collections.abc import Generator, Iterator
from dataclasses import replace
from typing import Any

from mlpx.comparison.gate import configured_checks, gate_of
from mlpx.comparison.paired import Sample
from mlpx.config.paths import is_inside
from mlpx.config.schema import Config
from mlpx.config.settings import to_flat, user_code
from mlpx.errors import MlpxError, RunError
from mlpx.plugins import given_part
from mlpx.records import RunRecord
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.runs.user_modules import code_hashes, module_files
from mlpx.sweeps.cluster_worker import Code, Files, Outcome, Trial, files_of
from mlpx.sweeps.pool import Pool
from mlpx.training.events import Event, Refusal
from mlpx.training.experiment import Experiment
from mlpx.training.provenance import against_parent, origin_of
from mlpx.training.training_data import TrainingData


def code_of(config: Config) -> Code:
    import cloudpickle

    paths = (each.partition("=")[2] for each in user_code(config))
    objects = {path: part for path in paths if (part := given_part(path))}
    values = {
        name: {k: v for k, v in vars(module).items() if _is_plain(v) and not k.startswith("__")}
        for name in code_hashes(config)
        if name != "__main__" and (module := sys.modules.get(name))
    }
    return Code(module_files(config), values, cloudpickle.dumps(objects))


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_plain, value.items() if type(value) is dict else value))
    return type(value) in (bool, int, float, str, type(None))


def pickled_data(data: TrainingData) -> bytes:
    import cloudpickle

    _ = data.trained_row_arrays  # These are hashed here, as the key must not leave this machine.
    return cloudpickle.dumps(data)


def trial_of(experiment: Experiment, folder: RunFolder) -> Trial:
    return Trial(
        replace(experiment.config, parent=None),
        {variant.name: variant.config.model.hidden for variant in experiment.variants},
        experiment.initial_states() if experiment.initial_states else None,
        files_of(folder) if folder.exists() else {},
    )


def receive(pool: Pool, configs: dict[int, Config], outcome: Outcome) -> Iterator[Event | Refusal]:
    def replayed(folder: RunFolder, record: RunRecord) -> Generator[Event, None, None]:
        yield Event("started", folder, record)
        yield Event("ended", folder, record)

    for number, reason in outcome.refusals.items():
        yield pool.refusal(number, RunError(reason))
    for number, returned in outcome.folders.items():
        try:
            record = _store(pool, pool.folder(number), configs[number], returned)
        except MlpxError as error:
            yield pool.refusal(number, error)
            continue
        events = replayed(pool.folder(number), record)
        for event in pool.tracking.follow(events) if pool.tracking else events:
            if pool.fail_fast and event.went_wrong:
                pool.stop.set()
            yield event


def _store(pool: Pool, folder: RunFolder, config: Config, returned: Files) -> RunRecord:
    """Write a trial's folder. Its record comes last, with what only this machine knows."""
    record = json.loads(returned.pop(folder.RECORD))
    for name in filter(is_inside, returned):
        with files.writing(folder.path):
            (folder.path / name).parent.mkdir(exist_ok=True)
        files.write_bytes(folder.path / name, returned[name])
    before = folder.record() if folder.exists() else None
    record |= origin_of(config, pool.cache, before)
    if config.parent and not before:
        record["warnings"] += against_parent(config.parent, record)[1]
    if config.trainer.baseline and record["status"] == "finished":
        sample = Sample.stored(record, folder.stored_predictions(record))
        record["gate"] = gate_of(configured_checks([sample], to_flat(config)))
    folder.write_record(record)
    return record
