"""Tab completion: the scripts that shells load, and the answers that those scripts ask for."""

import os
import re
from argparse import Action
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from importlib import import_module
from itertools import pairwise
from pathlib import Path

from mlpx.commands.arguments import DESCRIBE, CommandLine, Described
from mlpx.config.schema import GROUPS
from mlpx.config.settings import NAME_RUNS, SETTINGS, keys_of
from mlpx.config.stages import Stage
from mlpx.errors import UsageError
from mlpx.reference import choices, options

# Each script hands over the line up to the cursor, and gets whole words back. With no answer, the
# shell completes a file's name.
INSTALL = {
    "bash": r"""_mlpx() {
  local line="${COMP_LINE:0:COMP_POINT}" offer
  local word="${line##* }"
  local typed="${word%"$2"}"  # Bash replaces only what follows an = or a quote.
  COMPREPLY=()
  while IFS= read -r offer; do
    offer="${offer#"${typed//[\'\"]/}"}"
    COMPREPLY+=("$offer")
    [[ $offer == *[=./] ]] && compopt -o nospace 2>/dev/null
  done < <(COMP_LINE="$line" "$1" -sc query=bash 2>/dev/null)
}
complete -o default -F _mlpx mlpx""",
    "zsh": r"""_mlpx() {
  local -a offers
  offers=(${(f)"$(COMP_LINE="${words[1,CURRENT]}" $words[1] -sc query=zsh 2>/dev/null)"})
  compadd -S '' -- ${(M)offers:#*[=./]}
  compadd -- ${offers:#*[=./]}
  (( $#offers )) || { compset -P '*='; _files; }
}
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit; }
compdef _mlpx mlpx""",
    "fish": "complete -c mlpx -a "
    "'(env COMP_LINE=(commandline -cp) mlpx -sc query=fish 2>/dev/null)'",
}
UNINSTALL = {"bash": "complete -r mlpx", "zsh": "compdef -d mlpx", "fish": "complete -e -c mlpx"}
# Other words would need quoting, so they are left to the shell's own completion of files.
SAFE = re.compile(r"[\w.,/=@+-]+")
RUN_ARGUMENTS = ("run", "paths", "a", "b", "base", "baseline")
CONFIG_FLAGS = ("-cd", "--config-dir", "-cp", "--config-path")
KEY_ARGUMENTS = ("key", "x", "by", "best_per")
# The settings that a command takes as overrides, where that is not all of them.
STAGES = {"resume": Stage.RESUMABLE} | dict.fromkeys(
    ("evaluate", "predict", "explain", "drift", "serve", "export"), Stage.READING | Stage.DECISION
)


def main(arguments: Sequence[str], commands: Collection[str]) -> None:
    action, _, shell = "".join(arguments[:1]).partition("=")
    if action not in ("install", "uninstall", "query") or shell not in INSTALL:
        raise UsageError(
            "-sc takes install=bash, install=zsh or install=fish.",
            'For bash: eval "$(mlpx -sc install=bash)"',
        )
    if action != "query":
        print((INSTALL if action == "install" else UNINSTALL)[shell])
        return
    with suppress(Exception):  # An error must never interrupt typing.
        words = [word.lstrip("'\"") for word in re.split(r"\s+", os.environ["COMP_LINE"].lstrip())]
        offers = _offers(words[1:-1], words[-1], commands)
        for offer in sorted({each for each in offers if each.startswith(words[-1])}):
            if SAFE.fullmatch(offer):
                print(offer)


def _offers(before: list[str], word: str, commands: Collection[str]) -> Iterable[str]:
    if not before:
        return ["--help", "--version"] if word.startswith("-") else commands
    if (command := before[0]) not in commands:
        return []
    actions = _parser(command)._actions
    flags = {flag: action for action in actions for flag in action.option_strings}
    if word.startswith("-"):
        return flags
    action = _argument(before[1:], flags, [each for each in actions if not each.option_strings])
    if action is None:
        return []
    if action.choices or action.dest in RUN_ARGUMENTS:
        return action.choices or _runs(word)
    given = (value for flag, value in pairwise(before) if flag in CONFIG_FLAGS)
    folders = list(map(Path, ["conf", *given]))
    if action.dest == "where" and word.startswith("sta"):
        from mlpx.comparison.candidates import STATUSES

        return [f"status={each}" for each in STATUSES]
    if action.dest in ("y", "columns"):
        from mlpx.comparison.measures import COUNTS, PARTS

        scores = [f"{part}.{name}" for part in PARTS for name in choices("trainer.monitor")]
        settings = (*SETTINGS, *GROUPS) if action.dest == "columns" else ()
        return _keys([*scores, *COUNTS, *settings], word, "")
    if action.dest in ("overrides", "where"):
        keys = keys_of(STAGES[command]) if command in STAGES else (*SETTINGS, *GROUPS)
        return _values(word, folders) if "=" in word else _keys(keys, word, "=")
    if action.dest in KEY_ARGUMENTS:
        return [*_keys((*SETTINGS, *GROUPS), word, ""), *(commands if command == "help" else ())]
    if action.dest == "metric":
        return choices("trainer.monitor")
    return GROUPS if action.dest == "group" else []


def _parser(command: str) -> CommandLine:
    try:
        import_module(f"mlpx.commands.{command}").main([DESCRIBE])
    except Described as described:
        return described.parser
    raise AssertionError("every command reads its arguments first")


def _argument(
    words: list[str], flags: dict[str, Action], positional: list[Action]
) -> Action | None:
    """Return the argument that the next word belongs to."""
    waiting = None
    for word in words:
        if word in flags:
            waiting = None if flags[word].nargs == 0 else flags[word]
        elif waiting:
            waiting = waiting if waiting.nargs == "+" else None
        elif positional and positional[0].nargs not in ("*", "+"):
            positional = positional[1:]
    return waiting or next(iter(positional), None)


def _keys(keys: Iterable[str], word: str, ending: str) -> Iterable[str]:
    """Offer a section's name first, and its settings once that has been typed."""
    for key in keys:
        section, dot, _ = key.partition(".")
        yield section + dot if dot and "." not in word else key + ending


def _values(word: str, folders: list[Path]) -> list[str]:
    key, _, typed = word.partition("=")
    last = typed.rpartition(",")[2]  # A sweep has several values.
    if (key := key.lstrip("+")) in NAME_RUNS:
        values = _runs(last)
    else:
        values = options(key, folders) if key in GROUPS else choices(key)
    return [word.removesuffix(last) + value for value in values]


def _runs(word: str) -> list[str]:
    """Offer `latest`, and the folders at the next level that are runs or hold some."""
    from mlpx.runs.find import OUTPUTS
    from mlpx.runs.folder import RunFolder, SweepFolder

    parent, offers = word[: word.rfind("/") + 1], ["latest"]
    for folder in filter(Path.is_dir, Path(parent).expanduser().iterdir()):
        name = parent + folder.name
        if RunFolder(folder).exists() or SweepFolder(folder).exists():
            offers.append(name)
        elif not folder.name.startswith(".") and (word or folder == OUTPUTS):
            offers.append(f"{name}/")
    return offers
