"""The repository's own files: its config options, and the code blocks of its manual."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def options(group):
    return sorted(file.stem for file in (ROOT / "conf" / group).glob("*.yaml"))


def blocks(page, language):
    """The code blocks of a page, or of one section if it is given as `PAGE#Heading`."""
    page, _, heading = page.partition("#")
    text = (ROOT / page).read_text()
    text = text.split(f"\n## {heading}\n")[1].split("\n## ")[0] if heading else text
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)
