"""The names under which run folders store some fields. They are part of the folder's format."""

from collections.abc import Iterable
from typing import Any

STORED_NAMES = {
    "type": "kind",
    "warning": "doubt",
    "missing_codes": "markers",
    "possible_codes": "suspects",
    "design_effect": "clumping",
    "autocorrelation_factor": "lasting",
    "max_window_shift": "wander",
    "best_score": "best_badness",
    "outputs": "estimates",
    "final_epoch": "delivered",
}
FIELD_NAMES = {stored: field for field, stored in STORED_NAMES.items()}


def to_stored(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    return {STORED_NAMES.get(name, name): value for name, value in fields}


def from_stored(stored: dict[str, Any]) -> dict[str, Any]:
    return {FIELD_NAMES.get(name, name): value for name, value in stored.items()}
