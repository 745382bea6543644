"""Chooses how rows are held out, so that they differ from the training rows as new data will."""

from dataclasses import replace

from mlpx.config.guess import Guess
from mlpx.config.schema import DatasetConfig
from mlpx.data.dataset import Scheme, Source
from mlpx.data.guess.groups import guess_group, unnamed_groups
from mlpx.data.guess.time_column import check_file_order, guess_clock
from mlpx.data.split.duplicates import has_copies
from mlpx.data.split.times import with_finer_columns

FEWEST_ROWS = 20
COPIES = Guess(
    "dataset.split",
    "copies",
    "rows are repeated more than chance explains, so copies stay on one side",
    "dataset.split=random",
)


def guess_scheme(source: Source, dataset: DatasetConfig) -> tuple[Source, Scheme]:
    """By an ID, else by time, else with copies together. Two at once only if both are typed."""
    group, order_by = dataset.group, dataset.order_by
    if dataset.split == "ordered" and not order_by:
        check_file_order(source)
    guess = None
    if dataset.split == "auto" and source.layout and source.rows.count >= FEWEST_ROWS:
        if guess := guess_group(source):
            group = guess.value
        elif guess := guess_clock(source):
            order_by = guess.value
        elif has_copies(source.rows):
            guess = COPIES
        else:
            source = replace(source, warnings=source.warnings + unnamed_groups(source))
    if guess:  # What was guessed about a group's column as a feature no longer holds.
        others = [each for each in source.guesses if each.value != [group]]
        source = replace(source, guesses=[*others, guess])
    return source, Scheme(
        group=group,
        clock=with_finer_columns(source, order_by) if order_by else [],
        file_order=dataset.split == "ordered" and not order_by,
        copies=guess is COPIES or dataset.split == "copies",
    )
