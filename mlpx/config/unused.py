"""The one rule on settings without effect: one that was typed must act on some network."""

from collections.abc import Collection, Iterable

from mlpx.config.needs import Situation
from mlpx.config.settings import SETTINGS, Setting, to_flat
from mlpx.errors import UsageError


def refuse_idle(situations: Iterable[Situation], excused: Collection[str] = ()) -> None:
    """It takes no more of the situations than it must, as each may cost a reading of its data."""
    idle: dict[str, str] | None = None
    for situation in situations:
        own = {key: why for key, why in idle_settings(situation).items() if key not in excused}
        idle = own if idle is None else {key: why for key, why in idle.items() if key in own}
        if not idle:
            return
    if idle:
        raise UsageError(*(f"{key} has no effect: {why}." for key, why in idle.items()))


def idle_settings(situation: Situation) -> dict[str, str]:
    """The keys that were typed and do nothing here, with the reasons."""
    config = situation.config
    flat, typed = to_flat(config), (key for key in config.typed if key not in config.inherited)
    reasons = {
        key: _why_idle(SETTINGS[key], situation)
        for key in typed
        if not _is_off(SETTINGS[key], flat[key])
    }
    return {key: why for key, why in reasons.items() if why}


def _why_idle(setting: Setting, situation: Situation) -> str | None:
    if part := situation.not_taken.get(setting.key):
        return f"{part} takes no such setting"
    unmet = (need for need in setting.marks.get("needs", ()) if not need.is_met(situation))
    return next((f"it needs {need.words}" for need in unmet), None)


def _is_off(setting: Setting, value: object) -> bool:
    """Whoever turns off what is off anyway gets just what they typed."""
    return value is None or (setting.default is not None and not setting.default and not value)
