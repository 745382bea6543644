"""The repository's own files: its config options, and the code blocks of its manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def options(group):
    return sorted(file.stem for file in (ROOT / "conf" / group).glob("*.yaml"))


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
