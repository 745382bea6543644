"""Reads steps.jsonl, which has a line for each logged step."""

import json

from mlpx.storage import files
from mlpx.storage.folder import RunFolder
from mlpx.storage.records import Line


def read_steps(folder: RunFolder) -> list[Line]:
    """A line that a kill cut short is left out."""
    if not folder.steps.exists():
        return []
    with files.reading(folder.steps):
        return [json.loads(line) for line in folder.steps.read_bytes().split(b"\n")[:-1]]
