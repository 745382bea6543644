"""The entry point: it imports the chosen command alone, and turns errors into exit codes."""

import _thread
import gc
import io
import os
import signal
import sys
import threading
import traceback
from collections.abc import Sequence
from importlib import import_module
from types import FrameType

from mlpx.console import print_note
from mlpx.errors import INTERRUPTED, MlpxError, UsageError, listed, nearest, quoted
from mlpx.version import __version__

COMMANDS = {
    "train": "train a model, or with -m a sweep of them",
    "tune": "search for good settings",
    "resume": "continue a run or a sweep",
    "inspect": "show how the data is read and split, and the model's layers",
    "evaluate": "score a run on its test rows, or on a file",
    "predict": "write a run's predictions for a file",
    "explain": "show how much each column adds to each row's prediction",
    "drift": "show how a file differs from the training rows",
    "serve": "serve predictions over HTTP",
    "list": "list runs, and find them by tag, status, date or score",
    "tag": "give runs tags and a note",
    "diff": "show how two runs differ, and whether by more than noise",
    "compare": "rank runs and sweeps, as a table",
    "report": "write an HTML page or a figure about runs",
    "export": "write a run's model as ONNX",
    "help": "say what a setting means, and which values it takes",
    "schema": "print a JSON Schema of the settings, for editors",
}
HELP = """\
usage: mlpx COMMAND [ARGUMENT...]

Train multilayer perceptrons from the command line, on JAX.

commands:
{commands}

examples:
  mlpx train model=mnist_mlp optimizer=adam
  mlpx train dataset.path=churn.csv dataset.target=Churn
  mlpx predict latest new.csv -o predictions.csv

`mlpx COMMAND --help` says more. For tab completion in bash: eval "$(mlpx -sc install=bash)"\
"""

_waits = iter(range(200, 0, -1))  # Ctrl-C waits for an import up to 200 times, or ten seconds.


def main(arguments: Sequence[str]) -> int:
    try:
        return _dispatch(list(arguments))
    except MlpxError as error:
        print_note(*f"error: {error}".split("\n"))
        return error.exit_code
    except KeyboardInterrupt:
        print_note("interrupted")
        return INTERRUPTED


def _dispatch(arguments: list[str]) -> int:
    name = arguments[0] if arguments else "--help"
    if name in ("-h", "--help") or arguments == ["help"]:
        print(HELP.format(commands="\n".join(f"  {n:<10}{text}" for n, text in COMMANDS.items())))
        return 0
    if "--version" in arguments:
        print(f"mlpx {__version__}")
        return 0
    if flag := next(
        (each for each in arguments[:2] if each in ("-sc", "--shell-completion")), None
    ):
        from mlpx.commands import completion

        completion.main(arguments[arguments.index(flag) + 1 :], COMMANDS)
        return 0
    if name == "help" and arguments[1] in COMMANDS:
        name, arguments = arguments[1], [arguments[1], "--help"]
    if name not in COMMANDS:
        hint = f" Did you mean: mlpx train {name}" if "=" in name else nearest(name, COMMANDS)
        raise UsageError(
            f"there is no command {quoted(name)}.{hint}", f"The commands: {listed(COMMANDS)}"
        )
    return import_module(f"mlpx.commands.{name}").main(arguments[1:]) or 0


def _interrupt(number: int, frame: FrameType | None) -> None:
    """Raise KeyboardInterrupt, but not during an import: JAX's would swallow it or abort."""
    files = (each.f_code.co_filename for each, _ in traceback.walk_stack(frame))
    if not any("importlib._bootstrap" in name for name in files) or not next(_waits, 0):
        raise KeyboardInterrupt
    again = threading.Timer(0.05, _thread.interrupt_main, [number])
    again.daemon = True
    again.start()


def run() -> None:
    """The `mlpx` program."""
    # Importing JAX creates many long-lived objects. Collect less often, to avoid rescanning them.
    gc.set_threshold(400_000, 20, 20)
    sys.stderr = sys.stderr or io.StringIO()
    if sys.stdout is None:
        sys.exit("error: stdout is closed. To discard the results, send them to /dev/null.")
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    for number in (signal.SIGINT, signal.SIGTERM):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    try:
        code = main(sys.argv[1:])
        sys.stdout.flush()
    except OSError as error:
        # A broken pipe is normal, as in `mlpx predict ... | head`.
        if not isinstance(error, BrokenPipeError):
            print_note(f"error: {error}")
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 1
    gc.freeze()
    sys.exit(code)
