"""A search's space, and the split that the trials of any sweep must share."""

from collections.abc import Sequence

from mlpx.config.hydra.compose import Composer, combinations
from mlpx.config.hydra.overrides import Axis, parse_axis
from mlpx.config.schema import USUAL_FRACTION, Config
from mlpx.config.settings import Flat, keys_of
from mlpx.config.stages import Stage
from mlpx.errors import UsageError
from mlpx.training.checks import check_names

# Trials that differ in these are not scored on the same rows, or differ only by chance.
UNSEARCHABLE = Stage.ORIGIN | Stage.PATH | Stage.SPLIT | Stage.REPEAT


def repeat_axes(composer: Composer) -> list[Axis]:
    """Return the lists of seeds. They are not searched: each proposal is trained with them all."""
    seeds = "seed", "dataset.split_seed"
    return [axis for axis in composer.axes if axis.key in seeds and len(axis.values) > 1]


def repeats_of(composer: Composer, overrides: Flat) -> list[Flat]:
    """Return the overrides of a proposal's runs: one for each seed and fold."""
    points = combinations(repeat_axes(composer))
    return [fold for point in points for fold in composer.over_folds(overrides | point)]


def search_space(composer: Composer) -> tuple[list[Axis], list[Flat]]:
    """Return the typed ranges, or else the model's own, and the overrides at their ends."""
    axes = [axis for axis in composer.axes if axis.varies and axis not in repeat_axes(composer)]
    if not axes:
        fixed, config = {axis.key for axis in composer.axes}, composer.config(composer.first)
        if "optimizer.learning_rate" in fixed:  # A typed rate must not be scaled.
            fixed.add("model.rate_multiplier")
        if config.model.init_from:  # The earlier weights fit only one architecture.
            fixed |= set(keys_of(Stage.ARCHITECTURE))
        defaults = (parse_axis(text, sweep=True) for text in config.sweep.search)
        axes = [axis for axis in defaults if axis.key not in fixed]
    if not axes:
        raise UsageError(
            "there is nothing to search.",
            "Give a range: 'optimizer.learning_rate=tag(log,interval(1e-4,1e-2))'",
        )
    corners = []
    for axis in axes:
        if axis.key in ("dataset", "dataset.target", *keys_of(UNSEARCHABLE)):
            raise UsageError(
                f"a search over {axis.key} would find luck, not a better model.",
                "To score each proposal over several, list them: seed=0,1,2"
                if axis.key.endswith("seed")
                else "Sweep it with: mlpx train -m",
            )
        span = axis.interval
        if span and (span.low > span.high or (span.log and span.low <= 0)):
            raise UsageError(f"{axis.key} needs a rising interval, above 0 if it is tagged log.")
        values = (span.low, span.high) if span else axis.values
        corners += [composer.first | {axis.key: value} for value in values]
    configs = [composer.config(corner) for corner in corners]
    for config in configs:
        check_names(config)
    share_split(composer, configs)
    return axes, corners


def share_split(composer: Composer, configs: Sequence[Config]) -> None:
    """Make all trials rank on the same rows, and test on others.

    Cross-validated trials keep their last fold for the test. If trials differ in their folds, all
    of them hold out the usual shares of rows.
    """
    typed, folds = {axis.key for axis in composer.axes}, {each.model.folds for each in configs}
    if len(folds) > 1:
        for key in ("validation_fraction", "test_fraction"):
            if all(getattr(each.dataset, key) is None for each in configs):
                composer.defaults[f"dataset.{key}"] = USUAL_FRACTION
    elif folds != {None} and "model.tested_folds" not in typed:
        composer.defaults["model.tested_folds"] = "last"
