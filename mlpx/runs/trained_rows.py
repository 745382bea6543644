"""Finds out which rows a stored run has trained on."""

from contextlib import suppress

import numpy as np

from mlpx.config.settings import changed, own_code
from mlpx.data.leakage.trained_rows import Learnt
from mlpx.data.rows import scorable
from mlpx.errors import UsageError
from mlpx.plugins import check_trust
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.runs.migrate_rows import keyed_learnt
from mlpx.runs.run import Run
from mlpx.warnings import Warnings


def read_learnt(folder: RunFolder) -> Learnt:
    with files.reading(folder.learnt, KeyError):
        arrays = files.read_arrays(folder.learnt)
        return Learnt.from_arrays(arrays if "key_name" in arrays else keyed_learnt(arrays))


def learnt_rows(run: Run, trust_code: bool, other_path: str | None) -> Learnt:
    """If the run has no hashes under this user's key, they are made from its data.

    The data may be where it was, or at `other_path`.
    """
    folder, known = run.folder, Learnt(unknown=run.record["learnt_rows"])
    if folder.learnt.exists() and not (known := read_learnt(folder)).needs_hashing:
        return known
    config = folder.trained_config()
    for path in dict.fromkeys([config.dataset.path, other_path or config.dataset.path]):
        with suppress(UsageError), Warnings():
            check_trust(folder.path, own_code(config, ["dataset.loader"]), trust_code)
            source = run.load_data(changed(config, {"dataset.path": path}))
            if not len(index := np.flatnonzero(known.in_file)):
                index = scorable(source.rows, run.split(source).subset)
                known = Learnt(in_file=np.zeros(source.rows.count, bool))
            return known.adding(*run.encoder.encode(source.rows, index, source.store), index)
    return known
