"""Finds a run's own rows again, in the data that it was trained on."""

from mlpx.config.settings import own_code
from mlpx.data.sources import load_source
from mlpx.data.split import Parts, split_source
from mlpx.storage.folder import RunFolder
from mlpx.tasks import TASKS
from mlpx.tasks.choice import target_kind
from mlpx.user_code import check_trust


def own_rows(folder: RunFolder, trust_code: bool) -> Parts:
    config = folder.trained_config()
    check_trust(folder.path, own_code(config, ["dataset.loader"]), trust_code)
    source = load_source(config.dataset, target_kind(config.task.name))
    folder.check_data(source.fingerprint)
    return split_source(source, config.dataset, TASKS[folder.record()["task"]].strata)
