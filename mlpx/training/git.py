"""The git commit of the working folder, and whether the code differs from it."""

import subprocess

from mlpx.records import GitRecord
from mlpx.runs.find import OUTPUTS

MAX_SECONDS = 10
# Untracked files count only if a run could use them as code or as config.
SOURCES = ("*.py", "conf/*.yaml")


def git_state() -> GitRecord | None:
    """Return the state, or None outside a repository, before its first commit, or without git."""
    not_outputs = f":(exclude){OUTPUTS}"
    try:
        commit = _git("rev-parse", "--verify", "HEAD")
        changed = _git("status", "--porcelain", "--untracked-files=no", "--", ":/", not_outputs)
        new = _git("ls-files", "--others", "--exclude-standard", "--", *SOURCES, not_outputs)
    except (OSError, subprocess.SubprocessError):
        return None
    return GitRecord(commit=commit, dirty=bool(changed or new))


def after_resume(before: GitRecord | None, now: GitRecord | None) -> GitRecord | None:
    """Keep a resumed run's first commit, and mark it dirty if the code has changed since."""
    if before is None or now is None:
        return before
    return GitRecord(commit=before["commit"], dirty=before["dirty"] or now != before)


def _git(*arguments: str) -> str:
    command = ["git", "--no-optional-locks", *arguments]
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=MAX_SECONDS
    )
    return done.stdout.decode(errors="replace").strip()
