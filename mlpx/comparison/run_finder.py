"""Finds the run that `model.init_from` names. It needs no JAX, so that composing stays quick."""

import functools
from pathlib import Path

from mlpx.config.init_from import FindRun
from mlpx.config.schema import Config
from mlpx.errors import UsageError


def run_finder() -> FindRun:
    """Return a finder for one command, within which `latest` must stay the same run."""

    @functools.cache
    def find(name: str) -> tuple[Path, Config]:
        from mlpx.comparison.ranking import named_run

        try:
            run = named_run(name)
            return Path(run.name).absolute(), run.trained_config()
        except UsageError as error:
            raise UsageError(*f"model.init_from: {error}".split("\n")) from None

    return find
