"""Finds a run's own rows in its data, for training and again afterwards."""

from dataclasses import replace

import numpy as np

from mlpx.config.schema import Config
from mlpx.config.settings import own_code
from mlpx.data.encoder import Encoder
from mlpx.data.holdout import Holdout, choose_holdout
from mlpx.data.learnt import Barred, Learnt
from mlpx.data.rows import Rows, Source
from mlpx.data.slips import without_slips
from mlpx.data.sources import load_source
from mlpx.data.split import Parts, split_source
from mlpx.storage import files
from mlpx.storage.folder import RunFolder
from mlpx.storage.records import HELD_OUT
from mlpx.tasks import Task
from mlpx.tasks.choice import target_kind
from mlpx.user_code import check_trust


def split_parts(
    source: Source, task: type[Task], config: Config, barred: Barred | None = None
) -> tuple[Source, Holdout, Parts]:
    """The source as it is trained on, how its rows are kept apart, and each part's rows."""
    if config.dataset.find_slips and task.target_kind == "numbers":
        source = without_slips(source)
    holdout = choose_holdout(source, config.dataset)
    parts = split_source(source, config.dataset, holdout, task.strata, config.fractions, barred)
    for part in HELD_OUT:
        parts[part] = parts[part][0], scorable(*parts[part])
    return replace(source, order=holdout.order), holdout, parts


def scorable(rows: Rows, index: np.ndarray) -> np.ndarray:
    """Rows of weight 0 count in no score, and in nothing that is fitted."""
    return index if rows.weights is None else index[rows.weights[index] > 0]


def own_source(folder: RunFolder, trust_code: bool) -> Source:
    config = folder.trained_config()
    check_trust(folder.path, own_code(config, ["dataset.loader"]), trust_code)
    with files.reading(folder.encoder, KeyError, TypeError):
        layout = Encoder.from_json(folder.read_encoder()).layout
    source = load_source(config.dataset, target_kind(config.task.name), layout)
    folder.check_data(source.fingerprint)
    return source


def own_test_rows(
    folder: RunFolder, task: type[Task], config: Config, trust_code: bool
) -> tuple[Rows, np.ndarray]:
    """The file that has a run's test rows, and their places in it."""
    barred = read_learnt(folder).barred if config.model.init_from else None
    return split_parts(own_source(folder, trust_code), task, config, barred)[2]["test"]


def read_learnt(folder: RunFolder) -> Learnt:
    with files.reading(folder.learnt, KeyError):
        return Learnt.from_arrays(files.read_arrays(folder.learnt))
