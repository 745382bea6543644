"""What a run's record says of where it came from, and how it differs from the run in `--from`."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from mlpx.comparison.diff import record_differences
from mlpx.comparison.ranking import named_run
from mlpx.config.schema import Config
from mlpx.console import value_text
from mlpx.errors import listed
from mlpx.records import RunRecord
from mlpx.runs import files
from mlpx.runs.folder import RunFolder
from mlpx.runs.user_modules import changed_modules


def starting_weights(config: Config) -> str | None:
    """Return a SHA-256 of the weights in `model.init_from`, whose run may later be extended."""
    if not config.model.init_from:
        return None
    folder = named_run(config.model.init_from)
    with files.reading(folder.best), folder.best.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def against_parent(parent: str, record: RunRecord) -> tuple[list[str], list[str]]:
    """Return a note on the settings that differ from the parent's, and warnings on all else."""
    before = RunFolder(Path(parent)).record()
    found = record_differences(before, record)
    settings = listed(_was(found["settings"]), 8) or "none"
    warnings = [
        f"{cause} since {parent} was trained, so the result may differ."
        for cause in _causes(before, record, found["versions"])
    ]
    if before["extended"]:
        warnings.append(f"{parent} was extended, and a run planned for all its epochs may differ.")
    return [f"from     {parent}; settings that differ: {settings}"], warnings


def _causes(
    before: RunRecord, record: RunRecord, versions: dict[str, list[object]]
) -> Iterator[str]:
    data, old = record["data"], before["data"]
    same_origin = data["path"] and (data["path"] == old["path"] or data["name"] == old["name"])
    if same_origin and data["fingerprint"] != old["fingerprint"]:
        yield "the data has changed"
    if modules := changed_modules(before.get("code", {}), record["code"]):
        yield f"the code in {listed(modules)} has changed"
    if versions:
        yield f"the software or the device has changed ({listed(_was(versions))})"


def _was(differences: dict[str, list[object]]) -> Iterator[str]:
    for key, (old, new) in differences.items():
        yield f"{key} from {value_text(old)} to {value_text(new)}"
