"""Runs the commands of learn.md, and draws its pictures beside this file."""

import contextlib
import re
import shlex
import tempfile
from pathlib import Path

from matplotlib.figure import Figure

from mlpx.cli import main
from mlpx.reports.boundary import draw_boundary
from mlpx.reports.insights import insights
from mlpx.runs.find import folders_under
from mlpx.runs.folder import RunFolder
from mlpx.runs.run import Run

HERE = Path(__file__).absolute().parent


def draw(folder, varied):
    trials = [RunFolder(path) for path in sorted(folder.glob("[0-9]"))] or folders_under(folder)
    runs = [Run.open(trial) for trial in trials]
    figure = Figure((3 * len(runs) + 0.4, 3), layout="constrained")
    for axes, run in zip(figure.subplots(1, len(runs), squeeze=False)[0], runs, strict=True):
        found = insights(run)
        draw_boundary(axes, run, found.predictor, found.dataset)
        axes.collections[0].colorbar.remove()
        setting = f"{varied}={run.record['config']['model'][varied]}\n" if varied else ""
        scores = ", ".join(
            f"{part} {run.record[part]['accuracy']:.0%}" for part in ("train", "test")
        )
        axes.set(title=setting + scores, xlabel="", ylabel="", xticks=[], yticks=[])
    figure.savefig(HERE / f"{folder.name}.png", dpi=80)


if __name__ == "__main__":
    page = (HERE.parent / "learn.md").read_text().replace("\\\n", "")
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for line, folder in re.findall(r"^mlpx (train .*dir=(\S+))$", page, re.MULTILINE):
            main(shlex.split(line))
            varied = re.search(r"model\.(\w+)=(\S+\],\[|[\w.]+,)", line)
            draw(Path(folder), varied and varied[1])
