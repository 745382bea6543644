"""Settings' values as text."""

import json
from typing import Any

from mlpx.config.settings import Flat


def value_text(value: Any) -> str:
    if isinstance(value, float) and float(f"{value:g}") == value:
        return f"{value:g}"
    if isinstance(value, str):
        return value
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def assignments(settings: Flat) -> str:
    return ", ".join(f"{key}={value_text(value)}" for key, value in settings.items())
