"""Writes batches of rows in the format that a file's ending names."""

import gzip
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from mlpx.config.paths import ending
from mlpx.errors import RunError, UsageError, listed
from mlpx.tables.delimited import write_csv
from mlpx.tables.limits import is_gzipped
from mlpx.tables.registry import FORMATS, Format
from mlpx.tables.sheet import POLARS_ERRORS

__all__ = ["WRITERS", "check_writable", "write_csv", "write_table"]

# An .xlsm file must hold macros, or Excel refuses it.
WRITERS: dict[str, Format] = {
    end: known for known in FORMATS if known.write for end in known.endings if end != ".xlsm"
}

_TEXT = (pl.String, pl.Categorical, pl.Enum)
_FORMULA = r"^\s*[=+\-@＝＋－＠]"
# These start like a formula but are not: a signed number, or signs alone, such as - or +/-.
_NUMBER = r"[+\-] ?(\p{Sc} ?)?([\d.,:'\s]*\d\.?([eE][+\-]?\d+)?|(?i:inf|infinity|nan)) ?[%\p{Sc}]?"
_HARMLESS = rf"^\s*({_NUMBER}|[=+\-@/<>\s]+)\s*$"


def check_writable(path: Path) -> None:
    known = WRITERS.get(ending(path))
    if not known or (is_gzipped(path) and not known.text):
        raise UsageError(f"the output's name must end in one of {listed(WRITERS)}, unlike {path}.")


def write_table(frames: Iterable[pl.DataFrame], name: Path, draft: Path) -> int:
    """Write to `draft` in the format of `name`.

    Returns the number of cells that got a ' in front, so that a spreadsheet does not run them.
    """
    known, guarded = WRITERS[ending(name)], 0
    assert known.write

    def as_text(cells: pl.Series) -> pl.Series:
        nonlocal guarded
        text = cells.alias("").cast(pl.String)  # polars takes a name such as ^a$ for a pattern.
        if not (starts := text.str.contains(_FORMULA)).any():
            return cells
        formulas = (starts & ~text.str.contains(_HARMLESS)).fill_null(False)
        guarded += int(formulas.sum())
        return ("'" + text).zip_with(formulas, text).alias(cells.name)

    def without_formulas() -> Iterator[pl.DataFrame]:
        for number, frame in enumerate(frames):
            safe = pl.DataFrame([as_text(c) if c.dtype in _TEXT else c for c in frame])
            if not number:  # Only the first batch's names are written.
                safe.columns = as_text(pl.Series(frame.columns, dtype=pl.String)).to_list()
            yield safe

    try:
        with (gzip.open if is_gzipped(name) else open)(draft, "wb") as file:
            known.write(without_formulas() if known.runs_formulas else frames, file)
    except (OSError, *POLARS_ERRORS) as error:
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise RunError(f"cannot write {name}: {reason}.") from None
    return guarded
