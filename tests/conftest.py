"""Every test runs in a folder of its own, with four simulated CPU devices at hand."""

import os
from importlib.metadata import version

import pytest
from hypothesis import HealthCheck, settings

from mlpx.plugins import USED

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["JAX_NUM_CPU_DEVICES"] = "4"
os.environ["JAX_NUMPY_RANK_PROMOTION"] = "raise"
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # Several processes share one GPU.
# Most tests take far longer to compile than to train, so they compile without optimising.
os.environ["XLA_FLAGS"] = "--xla_backend_optimization_level=0"
if version("jaxlib").startswith("0.10."):  # A flag that XLA does not know ends the process.
    os.environ["XLA_FLAGS"] += " --xla_cpu_use_fusion_emitters=false"

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _cache(tmp_path_factory, worker_id):
    """The workers of one test run share a cache, so that each program is compiled once."""
    own = tmp_path_factory.getbasetemp()
    os.environ["MLPX_CACHE"] = str((own if worker_id == "master" else own.parent) / "cache")


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    USED.clear()  # After any user's part, a process traces every program again.


@pytest.fixture
def optimised(monkeypatch):
    """For tests that train in earnest: compile as the product does."""
    from mlpx.engine.xla_options import USUAL

    usual = ("xla_backend_optimization_level", 3), ("xla_cpu_use_fusion_emitters", True)
    usual = usual[: os.environ["XLA_FLAGS"].count("--")]
    monkeypatch.setitem(USUAL, "cpu", USUAL["cpu"] + usual)
