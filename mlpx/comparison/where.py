"""`--where`: keeps runs by their settings, options, tags, status, date or scores."""

import json
import operator
import re
from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from mlpx.comparison.candidates import STATUSES, Entry, check_key
from mlpx.comparison.measures import Measure, find_measure
from mlpx.config.paths import user_path
from mlpx.config.settings import SETTINGS
from mlpx.console import for_shell, value_text
from mlpx.errors import UsageError, listed, nearest, quoted
from mlpx.tasks import requirements

COMPARISONS = requirements.COMPARISONS | {"=": operator.eq}
UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
Test = Callable[[Entry], bool]


class NoMatchError(UsageError):
    """A sound condition that no run meets."""


def matching(
    runs: Sequence[Entry], conditions: Sequence[str], *, by_scores: bool = False
) -> list[Entry]:
    """Return the runs that meet every condition. One that no run meets is treated as a typo."""
    kept = list(runs)
    for condition in conditions:
        paths = {run.path for run in _meeting(runs, condition, by_scores)}
        kept = [run for run in kept if run.path in paths]
    if conditions and not kept:
        raise NoMatchError(
            f"no run has all of {listed(conditions)}.",
            "For either of two values, give them together, as in: --where seed=0,1",
        )
    return kept


def _meeting(runs: Sequence[Entry], condition: str, by_scores: bool) -> list[Entry]:
    if not (found := re.fullmatch(r"\s*([^<>=\s]+)\s*([<>]=?|=)\s*(\S.*)", condition, re.DOTALL)):
        raise UsageError(
            f"--where takes KEY=VALUE or a comparison, not {quoted(condition)}.",
            "Such as: --where optimizer=adam --where tags=paper --where 'test.accuracy>0.9'",
        )
    key, sign, text = found.groups()
    measure = find_measure(key, (run.record for run in runs if run.record))
    if measure and measure.part and not by_scores:
        raise UsageError(
            "choosing runs by their scores would drop unlucky seeds, and flatter the means.",
            f"To find such runs: mlpx list --where {for_shell(condition)}",
        )
    if key == "status" and sign == "=":
        test = _has_status(text)
    elif key in ("started", "age"):
        test = _is_dated(key, sign, text)
    elif measure or sign != "=":
        if not measure:
            check_key(key, runs)
        test = _compares(measure or key, sign, text)
    else:
        check_key(key, runs)
        return _with_value(runs, key, text)
    if not (met := list(filter(test, runs))):
        raise NoMatchError(f"no run has {condition}.")
    return met


def _has_status(text: str) -> Test:
    for word in (words := text.split(",")):
        if word not in STATUSES:
            raise UsageError(
                f"there is no status {quoted(word)}.{nearest(word, STATUSES)}",
                f"The statuses: {listed(STATUSES)}",
            )
    return lambda run: run.status in words


def _is_dated(key: str, sign: str, text: str) -> Test:
    """Compare a run's age, or its local start as exactly as the date is given."""
    age = re.fullmatch(r"(\d{1,6}(?:\.\d+)?)([mhdw])", text) if sign != "=" else None
    date = re.fullmatch(r"\d{4}(-[01]\d(-[0-3]\d([T ]\d\d(:\d\d){0,2})?)?)?", text)
    if not (age if key == "age" else date):
        raise UsageError(
            f"cannot read the time in {key}{sign}{text}.",
            "Such as: --where 'started>=2027-01-31' or --where 'age<7d', with m, h, d or w",
        )

    def test(run: Entry) -> bool:
        if not run.record:
            return False
        started = datetime.fromisoformat(run.record["started"]).astimezone()
        if age:
            limit = timedelta(**{UNITS[age[2]]: float(age[1])})
            return COMPARISONS[sign](datetime.now(UTC) - started, limit)
        return COMPARISONS[sign](started.isoformat()[: len(text)], text.replace(" ", "T"))

    return test


def _compares(what: Measure | str, sign: str, text: str) -> Test:
    try:
        bound = float(text)
    except ValueError:
        raise UsageError(f"{what}{sign} needs a number, not {quoted(text)}.") from None

    def test(run: Entry) -> bool:
        value = (
            run.values(what)[-1] if isinstance(what, str) else run.record and what.of(run.record)
        )
        return isinstance(value, int | float) and COMPARISONS[sign](value, bound)

    return test


def _with_value(runs: Sequence[Entry], key: str, text: str) -> list[Entry]:
    if not any(key in run.provenance for run in runs):
        from mlpx.config.hydra.overrides import parse_axis

        axis = parse_axis(f"{key}={text}", sweep=True)
        wanted, span = [_as_recorded(key, value) for value in axis.values], axis.interval
    else:  # A hash may look like a number.
        wanted, span = text.split(","), None

    def fits(run: Entry, value: Any) -> bool:
        if key == "tags" and value:
            return set(value) <= set(run.settings[key])
        if key == "dataset.path" and value and run.record and (path := run.record["data"]["path"]):
            return (
                value == run.settings[key]
                or user_path(value).resolve() == user_path(path).resolve()
            )
        # It is stored as an absolute path.
        if key == "model.init_from" and value and run.settings[key]:
            return user_path(value).resolve() == user_path(run.settings[key]).resolve()
        return value in run.values(key)

    def meets(run: Entry) -> bool:
        if span is None:
            return any(fits(run, value) for value in wanted)
        return any(type(v) in (int, float) and span.low <= v <= span.high for v in run.values(key))

    # Among several numbers some may be absent, as in seed=range(10). An absent name is a typo.
    names = (value for value in wanted if isinstance(value, str) or key == "tags")
    for name in (name for name in names if not any(fits(run, name) for run in runs)):
        raise _no_run_has(key, ",".join(name) if key == "tags" else name, runs)
    if not (met := list(filter(meets, runs))):
        raise _no_run_has(key, text, runs)
    return met


def _as_recorded(key: str, value: Any) -> Any:
    return json.loads(json.dumps(SETTINGS[key].check(value))) if key in SETTINGS else value


def _no_run_has(key: str, text: str, runs: Sequence[Entry]) -> NoMatchError:
    values = (v for run in runs for v in (run.settings[key] if key == "tags" else run.values(key)))
    found = list(dict.fromkeys(map(value_text, values)))
    hint = "" if text[:1].isdigit() else nearest(text, found)
    return NoMatchError(
        f"no run has {key}={text}.{hint}", f"The runs have: {listed(found) or 'none'}"
    )
