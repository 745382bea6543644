"""One run on several hosts. Each does the same work, but only the first keeps or prints it."""

import io
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

import jax
import numpy as np

from mlpx.config.rules import check_hosts
from mlpx.config.settings import ONE_HOST, SETTINGS, Flat, values_of
from mlpx.config.stages import Stage
from mlpx.console import print_note
from mlpx.engine.devices import find_devices
from mlpx.engine.hosts import GROUP, connect, first_exchange
from mlpx.errors import UsageError
from mlpx.host import Host
from mlpx.machine import versions
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.runs.user_modules import code_hashes
from mlpx.training.experiment import Experiment

MEBIBYTE = 2**20


@contextmanager
def joined(settings: Flat, folder: RunFolder, process: Host) -> Iterator[RunFolder]:
    """Join any other hosts, and yield the folder to train in. All but the first get a copy."""
    hosts, *where = (
        SETTINGS[key].check(settings.get(key, usual)) for key, usual in ONE_HOST.items()
    )
    check_hosts(hosts, *where)
    if hosts == 1:
        yield folder
        return
    process.set_up_jax()
    process.will_use([device := settings.get("trainer.device", "auto")])
    print_note(f"waiting for the other hosts{f' at {where[1]}' if where[1] else ''}")
    connect(hosts, *where)
    with ExitStack() as stack:
        if jax.process_index():
            folder = _copy(folder, Path(stack.enter_context(tempfile.TemporaryDirectory())))
            stack.enter_context(redirect_stdout(io.StringIO()))
            stack.enter_context(redirect_stderr(io.StringIO()))
        memory = np.array(find_devices(device).memory // MEBIBYTE, np.int32)
        GROUP.meets, GROUP.memory = True, int(first_exchange(memory).min()) * MEBIBYTE
        try:
            yield folder
        finally:
            if GROUP.meets:
                GROUP.agree("ended")
            GROUP.meets = False


def is_follower() -> bool:
    return GROUP.meets and jax.process_index() > 0


def check_hosts_agree(experiment: Experiment, folder: RunFolder) -> None:
    """Refuse to train unless every host is ready with the same run."""
    if not GROUP.meets:
        return
    config, data = experiment.config, experiment.data
    settings = values_of(config, ~(Stage.PATH | Stage.DEVICE))
    checkpoint = files.digest(folder.last) if folder.last.exists() else None
    rows = data.record["fingerprint"], data.record["split_fingerprint"], data.encoder_json
    code = code_hashes(config), [version for n, version in versions().items() if n != "python"]
    if not GROUP.agree([config.trainer.hosts, settings, rows, code, experiment.plan, checkpoint]):
        raise UsageError(
            "another host could not start, or has another run. See its output.",
            "All hosts need the same settings, data, code and versions, and to resume, the same "
            "checkpoint.",
        )


def _copy(folder: RunFolder, scratch: Path) -> RunFolder:
    """Copy what a resume needs, before the first host starts to change it."""
    copy = RunFolder(scratch / "run", temporary=True)
    for file in filter(Path.exists, folder.stored_files()):
        (target := copy.path / file.relative_to(folder.path)).parent.mkdir(
            parents=True, exist_ok=True
        )
        shutil.copyfile(file, target)
    return copy
