"""Chooses the splitting scheme, so that held-out rows are as unfamiliar as new data."""

from dataclasses import replace

from mlpx.config.guess import Guess
from mlpx.config.schema import DatasetConfig
from mlpx.data.dataset import Dataset, Scheme
from mlpx.data.guess.groups import guess_group, unnamed_groups
from mlpx.data.guess.time_column import check_file_order, guess_time_column
from mlpx.data.split.duplicates import has_duplicates
from mlpx.data.split.times import with_finer_columns

MIN_ROWS = 20
COPIES = Guess(
    "dataset.split",
    "copies",
    "rows are repeated more than chance explains, so duplicates stay in the same part",
    "dataset.split=random",
)


def guess_scheme(dataset: Dataset, settings: DatasetConfig) -> tuple[Dataset, Scheme]:
    """Split by an ID, else by time, else by duplicates. Only the user combines them."""
    group, order_by = settings.group, settings.order_by
    if settings.split == "ordered" and not order_by:
        check_file_order(dataset)
    guess = None
    if settings.split == "auto" and dataset.schema and dataset.rows.count >= MIN_ROWS:
        if guess := guess_group(dataset):
            group = guess.value
        elif guess := guess_time_column(dataset):
            order_by = guess.value
        elif has_duplicates(dataset.rows):
            guess = COPIES
        else:
            dataset = replace(dataset, warnings=dataset.warnings + unnamed_groups(dataset))
    if guess:  # The group's column is no longer a feature, so drop the guesses about it.
        others = [each for each in dataset.guesses if each.value != [group]]
        dataset = replace(dataset, guesses=[*others, guess])
    return dataset, Scheme(
        group=group,
        clock=with_finer_columns(dataset, order_by) if order_by else [],
        file_order=settings.split == "ordered" and not order_by,
        copies=guess is COPIES or settings.split == "copies",
    )
