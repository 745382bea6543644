"""What a run's record says of where it came from, and how it differs from the run in `--from`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mlpx.comparison.diff import record_differences
from mlpx.config.schema import Config
from mlpx.console import value_text
from mlpx.errors import listed
from mlpx.records import RunRecord
from mlpx.runs.folder import RunFolder
from mlpx.runs.user_modules import changed_modules, code_hashes
from mlpx.training.cache import DataCache
from mlpx.training.git import after_resume, git_state


def origin_of(config: Config, cache: DataCache, before: RunRecord | None) -> dict[str, Any]:
    """Return the keys of a record that say where it came from. A resumed run has one `before`."""
    git, parent = cache.last("git", None, git_state), config.parent or config.model.init_from
    return {
        "directory": str(Path.cwd()),
        "code": code_hashes(config),
        "parent": before.get("parent", parent) if before else parent,
        "git": after_resume(before.get("git"), git) if before else git,
    }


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
