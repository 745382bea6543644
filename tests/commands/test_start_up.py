import subprocess
import sys

import pytest
from helpers.commands import RANDOM, SMALL, mlpx, refused, train
from helpers.sample_data import churn

from mlpx.cli import COMMANDS


def imported(code):
    script = f"import sys\n{code}\nprint(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    return set(done.stdout.splitlines()[-1].split())


@pytest.mark.parametrize("command", COMMANDS)
def test_help_shows_examples(command, capsys):
    from mlpx.cli import main

    with pytest.raises(SystemExit, match="0"):
        main([command, "--help"])
    assert f"examples:\n  mlpx {command}" in capsys.readouterr().out


def test_light_commands_stay_light():
    run = train(*RANDOM)
    heavy = {"jax", "numpy", "hydra", "polars"}
    assert not heavy & imported("import mlpx.cli; mlpx.cli.main(['--help'])")
    compared = imported(f"import mlpx.cli; mlpx.cli.main(['compare', {str(run)!r}])")
    assert heavy & compared == {"numpy"}  # The tasks, which name the metrics, are written in it.


@pytest.mark.slow
def test_prediction_imports_nothing_of_training():
    run = train(*churn(), *SMALL)
    modules = imported(f"import mlpx.cli; mlpx.cli.main(['predict', {str(run)!r}, 't.csv'])")
    assert "mlpx.inference.predictor" in modules
    assert not [
        m for m in modules if m.startswith(("mlpx.training", "mlpx.sweeps", "mlpx.engine.ep"))
    ]


@pytest.mark.slow
def test_training_on_arrays_imports_no_table_or_chart_library():
    sweep = f"import mlpx.cli; assert not mlpx.cli.main({['train', '-m', *RANDOM]})"
    assert not {"polars", "matplotlib", "scipy"} & imported(sweep)
    assert "flax" not in imported(sweep)  # Its programs are now in the compile cache.


def test_version_and_unknown_commands():
    assert mlpx("--version").out.startswith("mlpx 0.")
    assert '"train"' in refused("trian")


@pytest.mark.slow
def test_a_missing_file_is_refused_before_jax_is_imported():
    command = ["train", "dataset.path=absent.csv", "dataset.target=y"]
    assert "jax" not in imported(f"import mlpx.cli; assert mlpx.cli.main({command}) == 2")
