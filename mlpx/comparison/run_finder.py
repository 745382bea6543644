"""Finds the run that a setting names. It needs no JAX, so that composing stays quick."""

import functools
from pathlib import Path

from mlpx.config.init_from import FindRun
from mlpx.config.schema import Config
from mlpx.config.settings import from_tree
from mlpx.errors import UsageError


def run_finder() -> FindRun:
    """Return a finder for one command, within which `latest` must stay the same run."""

    @functools.cache
    def find(key: str, name: str) -> tuple[Path, Config]:
        from mlpx.comparison.ranking import named_run
        from mlpx.runs.find import find_folder

        try:
            if key == "trainer.baseline":  # A sweep stays one, since all of its seeds count.
                folder = find_folder(name)
                return folder.path.absolute(), from_tree(folder.record()["config"])
            run = named_run(name)
            return Path(run.name).absolute(), run.trained_config()
        except UsageError as error:
            raise UsageError(*f"{key}: {error}".split("\n")) from None

    return find
