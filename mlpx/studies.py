"""The Python API for runs that exist: finding, labelling, comparing and drawing them."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from mlpx.comparison import formats, listing, paper_tables
from mlpx.comparison.columns import pick_columns
from mlpx.comparison.gather import Folders, folders_named, ranked
from mlpx.comparison.ranking import best_per as only_the_best
from mlpx.comparison.ranking import damage_notes
from mlpx.config.paths import user_path
from mlpx.console import warn
from mlpx.errors import UsageError, printable, quoted
from mlpx.runs.find import find_folder

RunLike = Any  # A path, "latest", or anything with a `path`, such as a `Model`.
Words = str | Iterable[str]
Style = Literal["json", "text", "csv", "markdown", "latex"]
AS_LINES = {
    "text": formats.as_text,
    "markdown": paper_tables.as_markdown,
    "latex": paper_tables.as_latex,
}


def list_runs(*paths: RunLike, where: Words = ()) -> list[dict[str, Any]]:
    """Return what `mlpx list --json` prints."""
    return listing.list_runs(_folders(paths, empty=True), _words(where))


def tag(
    run: RunLike, *more: RunLike, add: Words = (), remove: Words = (), note: str | None = None
) -> list[dict[str, Any]]:
    """Label runs as `mlpx tag` does, and return them as `list_runs` would."""
    return listing.tag_runs(_folders((run, *more)), _words(add), _words(remove), note)


def diff(a: RunLike, b: RunLike, *, seeds: bool = False) -> dict[str, Any]:
    """Return what `mlpx diff --json` prints."""
    from mlpx.comparison.diff import diff as of_folders

    return of_folders(find_folder(_name(a)), find_folder(_name(b)), seeds)


def compare(
    *paths: RunLike,
    where: Words = (),
    metric: str | None = None,
    best_per: Words = (),
    columns: Words | Mapping[str, str] = (),
    format: Style = "json",
) -> Any:
    """Return the list that `mlpx compare --json` prints, or the table in another format."""
    picked = columns if isinstance(columns, Mapping) else _words(columns)
    return compared(_folders(paths), _words(where), metric, _words(best_per), picked, format)


def report(
    *paths: RunLike,
    output: str | Path | None = None,
    x: str | None = None,
    by: str | None = None,
    y: Words = (),
    log: str | None = None,
    where: Words = (),
    metric: str | None = None,
    force: bool = False,
    trust_code: bool = False,
) -> dict[str, Any]:
    """Write a page or a figure, and return what `mlpx report --json` prints."""
    from mlpx.reports.write import Request, write_report

    request = Request(
        _words(where), metric, x, by, _words(y), log, trust_code=trust_code, force=force
    )
    return write_report(_folders(paths), user_path(output) if output else None, request)


def compared(
    folders: Folders,
    where: Sequence[str],
    metric: str | None,
    best_per: Sequence[str],
    columns: Sequence[str] | Mapping[str, str],
    style: str,
) -> Any:
    if style not in ("json", "csv", *AS_LINES):
        raise UsageError(f"the format is json, text, csv, markdown or latex, not {quoted(style)}.")
    rankings = ranked(folders, where, metric)
    warn(damage_notes(rankings))
    picked = pick_columns(columns, [run for ranking in rankings for run in ranking.runs])
    rankings = only_the_best(rankings, [key for each in best_per for key in each.split(",")])
    if style in AS_LINES:
        return "".join(f"{printable(line)}\n" for line in AS_LINES[style](rankings, picked))
    return (formats.as_csv if style == "csv" else formats.as_json)(rankings, picked)


def _folders(runs: Iterable[RunLike], *, empty: bool = False) -> Folders:
    return folders_named(map(_name, runs), empty=empty)


def _name(run: RunLike) -> Any:
    return getattr(run, "path", run)


def _words(given: Words) -> list[str]:
    return [given] if isinstance(given, str) else list(map(str, given))
