"""Says how a column has drifted, in the user's units."""

from datetime import timedelta

import numpy as np

from mlpx.data.encoder.base import Encoder
from mlpx.data.summary import DAY, ColumnSummary
from mlpx.errors import quoted


def reason(
    encoder: Encoder,
    column: ColumnSummary,
    values: np.ndarray,
    aspect: str,
    position: int,
    unseen: str | None,
) -> str:
    """Describe the change in entry `position` of an `aspect`. `unseen` is a new category."""
    before, now = column.shares(np.array(column.counts)), column.shares(column.count(values))

    def against(what: str) -> str:
        old, new = (_percent(each[aspect][position]) for each in (before, now))
        return f"{new} of its values are {what}, against {old} in training"

    def spelt(value: float) -> str:
        return spell(value, encoder.column_types.get(column.name))

    if aspect == "blank":
        return against("blank")
    if aspect == "new":
        return against(f"new or rare categories, such as {quoted(unseen)}")
    if aspect == "categories":
        return against(quoted(encoder.vocabularies[column.name][position]))
    if aspect == "outside":
        low, high = (
            column.marks[1:3] if column.form == "clock" else (column.marks[0], column.marks[-1])
        )
        where = "far outside" if column.form == "clock" else "outside"
        span = f"the training range, {spelt(low)} to {spelt(high)}"
        text = f"{_percent(now[aspect][0])} of its values are {where} {span}"
    else:
        if aspect == "tails":  # Describe it at the cut point that shows it best.
            angles = [np.arcsin(np.sqrt(each["below"][:-1].clip(0, 1))) for each in (before, now)]
            aspect, position = "below", int(abs(angles[0] - angles[1]).argmax())
        text = against(
            f"{'at most' if position % 2 else 'below'} {spelt(column.marks[position // 2])}"
        )
    if typical := [value for value in column.typical if value is not None]:
        new, old = spelt(np.nanmedian(values)), spelt(np.median(typical))
        text += f"; the median is {new}, and was {old}" if new != old else ""
    return text


def spell(value: float, type_name: str | None) -> str:
    """Format a value from a column of this type."""
    if type_name == "duration" or (type_name == "date" and 0 <= value < DAY):
        return f"{'-' * bool(value < 0)}{timedelta(seconds=round(min(abs(value), 1e13)))}"
    if type_name == "date":
        return str(np.datetime64(int(value // DAY), "D"))
    number = f"{value:.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
    return f"{number} characters" if type_name == "text" else number


def _percent(share: float) -> str:
    return f"{share:.1%}" if 0 < share < 0.095 or 0.995 <= share < 0.9995 else f"{share:.0%}"
