"""`--where KEY=VALUE`: keeps the runs that have a setting's value, a group's option or a tag."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mlpx.comparison.candidates import Entry
from mlpx.config.paths import user_path
from mlpx.config.schema import GROUPS
from mlpx.config.settings import find_setting, holder_of
from mlpx.console import value_text
from mlpx.errors import UsageError, listed, nearest, quoted

if TYPE_CHECKING:
    from mlpx.config.hydra.overrides import Axis


def matching(runs: Sequence[Entry], conditions: Sequence[str]) -> list[Entry]:
    """Return the runs that meet every condition. One that no run meets is treated as a typo."""
    kept = list(runs)
    for condition in conditions:
        paths = {run.path for run in _meeting(runs, condition)}
        kept = [run for run in kept if run.path in paths]
    if conditions and not kept:
        raise UsageError(
            f"no run has all of {listed(conditions)}.",
            "For either of two values, give them together, as in: --where seed=0,1",
        )
    return kept


def _meeting(runs: Sequence[Entry], condition: str) -> list[Entry]:
    axis = _parse(condition)
    key, span = axis.key, axis.interval
    wanted = [value if key in GROUPS else _as_recorded(key, value) for value in axis.values]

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
        return value in _values(run, key)

    def meets(run: Entry) -> bool:
        if span is None:
            return any(fits(run, value) for value in wanted)
        return any(
            type(v) in (int, float) and span.low <= v <= span.high for v in _values(run, key)
        )

    # Among several numbers some may be absent, as in seed=range(10). An absent name is a typo.
    names = (value for value in wanted if isinstance(value, str) or key == "tags")
    for name in (name for name in names if not any(fits(run, name) for run in runs)):
        raise _no_run_has(key, ",".join(name) if key == "tags" else name, runs)
    if not (met := list(filter(meets, runs))):
        raise _no_run_has(key, condition.partition("=")[2], runs)
    return met


def _parse(condition: str) -> "Axis":
    from mlpx.config.hydra.overrides import parse_axis

    key, equals, text = condition.partition("=")
    if not (key and equals and text):
        raise UsageError(
            f"--where takes KEY=VALUE, not {quoted(condition)}.",
            "Such as: --where optimizer=adam --where model.dropout=0.2 --where tags=paper",
        )
    if key not in GROUPS:
        find_setting(key)
    return parse_axis(condition, sweep=True)


def _as_recorded(key: str, value: Any) -> Any:
    return json.loads(json.dumps(find_setting(key).check(value)))


def _values(run: Entry, key: str) -> list[Any]:
    """Return the value that the run was given for a key, and the value that it used."""
    if (holder := holder_of(key)) and holder != key:
        within = run.settings[holder]
        entries = (
            {str(n): item for n, item in enumerate(within)} if type(within) is list else within
        )
        return [(entries or {}).get(key.removeprefix(f"{holder}."))]
    if key in ("task", "task.name") and run.record:
        return [run.settings["task.name"], run.record["task"]]
    if key == "optimizer" and "optimizer.name" in run.typed:
        return [run.settings["optimizer.name"]]
    if key == "optimizer" and run.choices.get(key, "auto") == "auto":
        return ["auto", run.settings["optimizer.name"]]
    if key in GROUPS:
        return [run.choices.get(key)]
    return [run.settings[key], run.automatic.get(key, run.settings[key])]


def _no_run_has(key: str, text: str, runs: Sequence[Entry]) -> UsageError:
    values = (
        v for run in runs for v in (run.settings[key] if key == "tags" else _values(run, key))
    )
    found = list(dict.fromkeys(map(value_text, values)))
    hint = "" if text[:1].isdigit() else nearest(text, found)
    return UsageError(
        f"no run has {key}={text}.{hint}", f"The runs have: {listed(found) or 'none'}"
    )
