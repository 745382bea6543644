"""Finds out which rows a stored run has trained on."""

from contextlib import suppress

import numpy as np

from mlpx.config.settings import changed, user_code
from mlpx.data.leakage.trained_rows import TrainedRows
from mlpx.data.rows import scorable
from mlpx.errors import UsageError
from mlpx.plugins import check_trust
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.runs.migrate_rows import keyed_trained_rows
from mlpx.runs.run import Run
from mlpx.warnings import Warnings


def read_trained_rows(folder: RunFolder) -> TrainedRows:
    with files.reading(folder.trained_rows, KeyError):
        arrays = files.read_arrays(folder.trained_rows)
        return TrainedRows.from_arrays(
            arrays if "key_name" in arrays else keyed_trained_rows(arrays)
        )


def trained_rows_of(run: Run, trust_code: bool, other_path: str | None) -> TrainedRows:
    """Return the rows that a run trained on. Without usable hashes, hash its data again.

    The data may be where it was, or at `other_path`.
    """
    folder, known = run.folder, TrainedRows(unknown=run.record["learnt_rows"])
    if folder.trained_rows.exists() and not (known := read_trained_rows(folder)).needs_hashing:
        return known
    config = folder.trained_config()
    for path in dict.fromkeys([config.dataset.path, other_path or config.dataset.path]):
        with suppress(UsageError), Warnings():
            check_trust(folder.path, user_code(config, ["dataset.loader"]), trust_code)
            dataset = run.load_data(changed(config, {"dataset.path": path}))
            if not len(index := np.flatnonzero(known.in_file)):
                index = scorable(dataset.rows, run.split(dataset).subset)
                known = TrainedRows(in_file=np.zeros(dataset.rows.count, bool))
            return known.adding(*run.encoder.encode(dataset.rows, index, dataset.store), index)
    return known
