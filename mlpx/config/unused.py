"""Refuses typed settings that have no effect on any network."""

from collections.abc import Collection, Iterable

from mlpx.config.needs import Situation
from mlpx.config.settings import SETTINGS, Setting, to_flat
from mlpx.errors import UsageError


def refuse_unused(situations: Iterable[Situation], excused: Collection[str] = ()) -> None:
    """Refuse unused settings. It stops at the first proof of use, as a situation may load data."""
    unused: dict[str, str] | None = None
    for situation in situations:
        found = {key: why for key, why in unused_settings(situation).items() if key not in excused}
        unused = (
            found if unused is None else {key: why for key, why in unused.items() if key in found}
        )
        if not unused:
            return
    if unused:
        raise UsageError(*(f"{key} has no effect: {why}." for key, why in unused.items()))


def unused_settings(situation: Situation) -> dict[str, str]:
    """Return the keys that were typed and have no effect here, with the reasons."""
    config = situation.config
    flat, typed = to_flat(config), (key for key in config.typed if key not in config.inherited)
    reasons = {
        key: _why_unused(SETTINGS[key], situation)
        for key in typed
        if not _is_off(SETTINGS[key], flat[key])
    }
    for key in (f"options.{name}" for name in situation.unused_options):
        if key not in config.inherited:
            reasons[key] = "no part of yours has a parameter of that name"
    return {key: why for key, why in reasons.items() if why}


def _why_unused(setting: Setting, situation: Situation) -> str | None:
    if part := situation.not_taken.get(setting.key):
        return f"{part} takes no such setting"
    unmet = (need for need in setting.marks.get("needs", ()) if not need.is_met(situation))
    return next((f"it needs {need.words}" for need in unmet), None)


def _is_off(setting: Setting, value: object) -> bool:
    """Return whether a value turns its feature off. That is always allowed."""
    return value is None or (setting.default is not None and not setting.default and not value)
