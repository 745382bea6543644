"""Write one HTML page about a run or a sweep. It needs no network to open.

examples:
  mlpx report latest
  mlpx report outputs/my_sweep -o sweep.html
"""

from collections.abc import Sequence
from pathlib import Path

from mlpx.commands.arguments import CommandLine, check_output, chosen_folder
from mlpx.errors import UsageError


def main(arguments: Sequence[str]) -> None:
    parser = CommandLine("report", __doc__)
    parser.takes_run("the folder of a run or a sweep, or `latest`")
    parser.takes_trust()
    parser.takes_force()
    parser.add_argument(
        "-o", "--output", type=Path, metavar="OUT.html", help="by default report.html in the folder"
    )
    options = parser.read(arguments)
    folder = chosen_folder(options.run)
    path = options.output or folder.report
    if path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"the output's name must end in .html, unlike {path}.")
    check_output(path, folder)

    from mlpx.report.pages import run_page, sweep_page
    from mlpx.report.text import say
    from mlpx.storage.folder import RunFolder
    from mlpx.storage.outputs import output

    if isinstance(folder, RunFolder):
        from mlpx.commands.process import set_up_jax
        from mlpx.inference.insights import insights

        if folder.record()["columns"]:  # Only a table's page runs the model.
            set_up_jax()
        page = run_page(folder, insights(folder, options.trust_code))
    else:
        page = sweep_page(folder)
    with output(path, force=options.force) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")
    say(str(path))
