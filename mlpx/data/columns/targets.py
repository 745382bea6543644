"""The rules for target columns: distinct labels must not merge, and some are yes/no labels."""

from dataclasses import replace

import numpy as np
import polars as pl

from mlpx.data.columns.categorical import FEW_VALUES, Categorical
from mlpx.data.columns.category_text import category_keys
from mlpx.data.columns.cells import Cells, is_single_valued
from mlpx.data.rows import EXACT_LIMIT, MAX_CLASSES, Coded, Values, number_key
from mlpx.data.schema import Column
from mlpx.data.yes_no import PAIR_OF, not_yes_or_no
from mlpx.errors import quoted
from mlpx.tables.sheet import MISSING_WORDS

# These mean missing among numbers, but are often a class: none, mild, severe.
CLASS_WORDS = ("none", "nil")


def keep_labels_apart(
    column: Column, cells: Cells, values: np.ndarray, classes: bool
) -> tuple[Column, Values]:
    """Read labels as text if two are the same number, as 1.1 and 1.10 are.

    `classes` says that the user asked for classification.
    """
    present, most = ~np.isnan(values), MAX_CLASSES if classes else FEW_VALUES
    long = np.fmax.reduce(np.abs(values)) >= EXACT_LIMIT
    if not (long or (values[:1000] % 1 > 0).any()):
        return column, values
    if not long and len(np.unique(values[:1000])) > most:
        return column, values
    firsts = cells.raw.arg_unique().to_numpy()
    firsts = firsts[present[firsts]]
    keys = category_keys(cells.tidy(cells.raw.gather(firsts)))
    spelt = (
        pl.DataFrame({"key": keys, "number": values[firsts]}).unique("key").sort("number", "key")
    )
    twins = spelt.filter(pl.col("number").is_duplicated())["key"]
    long = long and keys.str.contains(r"^-?\d+$").all()
    recurring = len(spelt) <= min(MAX_CLASSES, present.sum() / 3)
    if not ((long and (classes or recurring)) or (len(twins) and len(spelt) <= most)):
        return column, values
    # With three or more numbers the task will be regression, where spelling does not matter.
    if not (classes or long) and spelt["number"].n_unique() > 2:
        pair = f"{quoted(twins[0])} and {quoted(twins[1])} in {quoted(column.name)}"
        warning = f"{pair} are read as one number. If they are two labels, add: task=multiclass"
        return replace(column, warning=warning), values
    blanks = cells.tidy(cells.raw.filter(~present)).drop_nulls().unique().sort()
    labels = Categorical().infer(cells)[0]
    labels = replace(labels, missing_words=tuple(blanks), note="labels as they are spelt")
    return labels, Categorical().parse(labels, cells)


def with_labels(column: Column, values: Coded) -> Column:
    """Store the labels in the column, so that a later file's labels can be matched to them."""
    return replace(column, labels=tuple(values.keys)) if len(values.keys) <= MAX_CLASSES else column


def yes_no_column(cells: Cells, *, asked: bool) -> tuple[Column, Coded] | None:
    """Read one of several targets as a yes/no label. Its `labels` are its words for no and yes.

    Returns None if it holds anything else, unless labels were `asked` for.
    """
    blanks = tuple(sorted(set(MISSING_WORDS) - set(CLASS_WORDS)))
    if not is_single_valued(cells.raw):
        return None
    glimpse = category_keys(cells.sample).str.to_lowercase()
    if not asked and not glimpse.is_in([*PAIR_OF, *blanks]).all():
        return None
    column = Column(cells.name, Categorical.name, missing_words=blanks)
    values = Categorical().parse(column, cells)
    if others := [code for code, key in enumerate(values.keys) if key.lower() not in PAIR_OF]:
        if asked:
            raise not_yes_or_no(cells.describe(int(np.isin(values.codes, others).argmax())))
        return None
    spelt = spellings(cells, values)
    seen = {key.lower(): spelt.get(key, key) for key in values.keys}
    first, model = next(iter(seen.items()), ("0", "0"))
    # A word that the column lacks takes the letter case of the one that it has.
    case = str.title if model.istitle() else str.upper if model.isupper() else str
    return replace(column, labels=tuple(seen.get(w, case(w)) for w in PAIR_OF[first])), values


def spellings(cells: Cells, values: Values) -> dict[str, str]:
    """Return the file's first spelling of each label."""
    numbers = values.codes if isinstance(values, Coded) else values
    firsts = pl.Series(numbers).arg_unique()
    if len(firsts) > MAX_CLASSES + 1:
        return {}
    text = cells.tidy(cells.raw.gather(firsts))
    coded = isinstance(values, Coded)
    keys = category_keys(text) if coded else map(number_key, numbers[firsts.to_numpy()])
    return {key: spelling for key, spelling in zip(keys, text, strict=True) if spelling}
