import base64
import os
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers.commands import RANDOM, SMALL, mlpx, train
from helpers.sample_data import arrays, churn, customers, table

from mlpx.reports.insights import insights
from mlpx.runs.folder import RunFolder
from mlpx.runs.run import Run as StoredRun

pytestmark = pytest.mark.slow

HOSTILE = "<script>$\\x{$\x1b"


def page(run):
    mlpx("report", run, "-o", "page.html")
    html = Path("page.html").read_text()
    assert not re.search(r'(src|href)="(?!data:)', html)
    return html


def chart_texts(html):
    charts = (base64.b64decode(data) for data in re.findall(r"svg\+xml;base64,([^\"]+)", html))
    return {text for chart in charts for text in ElementTree.fromstring(chart).itertext()}


def test_a_tables_page_keeps_names_as_text():
    columns, amount = customers()
    columns[HOSTILE] = columns.pop("size")
    run = train(
        *table(**columns, y=np.where(amount > 0, HOSTILE, "no")), *SMALL, "trainer.epochs=30"
    )
    html = page(run)
    for part in (
        "confusion matrix",
        "ROC curve",
        "calibration",
        "majority baseline",
        "mlpx train --from",
    ):
        assert part in html
    assert (html.count("<script>"), "\x1b" in html + run.err + mlpx("evaluate", run).out) == (
        1,
        False,
    )
    assert "<script>$\\x{$\\x1b" in chart_texts(html)
    importance = insights(StoredRun.open(RunFolder(run.path))).importance
    assert max(importance, key=importance.get) == HOSTILE
    assert set(importance) == set(columns) - {"id"}


def test_a_page_shows_what_it_can():
    columns, amount = customers()
    run = train(*table(**columns, y=amount), *SMALL)
    Path("t.csv").unlink()
    assert all(part in page(run) for part in ("residuals", "needs the model and its data"))
    assert "diverged in epoch 1" in page(train(*RANDOM, "optimizer.learning_rate=1e12", code=1))


def test_images_are_shown():
    images = np.random.default_rng(0).integers(0, 256, (900, 5, 5, 3), np.uint8)
    html = page(train(arrays(x=images, y=np.arange(900) % 100), *SMALL))
    assert html.count('src="data:image/png') == 100 + 20


def test_the_terminal_shows_a_curve_and_a_confusion_matrix():
    run = train(*churn(), *SMALL)
    assert re.search(r"train_loss +\S+ +[▁-█]{4} ", run.out)
    rows = [line.split() for line in mlpx("evaluate", run).out.splitlines()[-2:]]
    assert [row[0] for row in rows] == ["no", "yes"]
    assert (int(rows[0][1]) + int(rows[1][2])) / 45 == run.result["test"]["accuracy"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_a_sweeps_table_sorts_in_a_browser():
    mlpx(
        "train",
        "-m",
        *RANDOM,
        "optimizer.learning_rate=1e-2,1e12,1e-5,2e-4",
        "hydra.sweep.dir=s",
        code=1,
    )
    html = page("s")
    assert {"optimizer.learning_rate", "0.0002"} <= chart_texts(html)
    click = "<script>document.querySelectorAll('th')[2].click()</script></body>"
    Path("page.html").write_text(html.replace("</body>", click))
    flags = "--headless --disable-gpu --disable-quic --no-first-run"
    flags += " --disable-background-networking --disable-component-update --disable-sync"
    flags += " --no-sandbox" * (os.geteuid() == 0)
    command = [
        "chromium",
        *flags.split(),
        f"--user-data-dir={Path('profile').absolute()}",
        "--dump-dom",
        Path("page.html").absolute().as_uri(),
    ]
    shown = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    assert [float(rate) for rate in re.findall(r"<td>([^<]+)</td>", shown)] == [
        1e-5,
        2e-4,
        1e-2,
        1e12,
    ]
