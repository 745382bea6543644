"""One run on two processes, which meet on loopback."""

import os
import signal
import socket
from pathlib import Path

import pytest
from helpers.commands import RANDOM, Run, mlpx, refused, spawn, train, wait_for

pytestmark = pytest.mark.skipif(
    not socket.gethostbyname(socket.gethostname()).startswith("127."),
    reason="JAX's collectives on a CPU listen at the address of the host's name",
)
LONG = (*RANDOM, "trainer.epochs=100000", "trainer.patience=null", "trainer.keep=last")


@pytest.fixture
def hosts():
    """Start a command on two hosts. Each may have more arguments of its own."""
    started = []

    def start(*command, own=((), ())):
        with socket.create_server(("127.0.0.1", 0)) as server:
            meeting = f"trainer.coordinator=127.0.0.1:{server.getsockname()[1]}"
        environment = os.environ | {"JAX_NUM_CPU_DEVICES": "1", "JAX_PLATFORMS": "cpu"}
        for number, more in enumerate(own):
            where = "trainer.hosts=2", f"trainer.host={number}", meeting
            started.append(spawn(*command, *where, *more, env=environment))
        return started[-2:]

    yield start
    for process in started:
        process.kill()


def ends(processes):
    return [(*each.communicate(timeout=120), each.returncode) for each in processes]


@pytest.mark.slow
def test_a_signal_to_either_host_saves_a_run_that_resumes_to_the_loss_of_one_host(hosts):
    # The rows come in blocks, whose thread must not take part in the hosts' exchanges.
    settings, run = (*LONG, "dataset.memory_gb=0.000001", "model.norm=batch"), Run(Path("r"))
    first, second = hosts("train", *settings, "hydra.run.dir=r")
    wait_for(lambda: run.epochs_logged > 2, first)
    second.send_signal(signal.SIGTERM)
    (_, said, code), (out, err, other_code) = ends([first, second])
    assert (code, other_code, out, len(err.splitlines())) == (130, 130, "", 1), said + err
    assert run.result["device"] == "2 x cpu on 2 hosts" and run.result["status"] == "interrupted"
    epochs = run.result["epochs"]
    resumed = ends(hosts("resume", "r", f"trainer.epochs={epochs + 1}"))
    assert [code for *_, code in resumed] == [0, 0], resumed
    mlpx("resume", "r", f"trainer.epochs={epochs + 2}")
    alone = train(*settings, f"trainer.epochs={epochs + 2}")
    assert run.result["device"] == "cpu" and len(run.history) == epochs + 2
    for ours, theirs in zip(run.history[:10], alone.history, strict=False):
        assert ours["train_loss"] == pytest.approx(theirs["train_loss"], rel=1e-3)


@pytest.mark.slow
def test_a_killed_host_ends_the_other_with_a_checkpoint(hosts):
    first, second = hosts("train", *LONG, "hydra.run.dir=r")
    wait_for(Path("r/checkpoints/last.safetensors").exists, first)
    second.kill()
    run = Run(Path("r"))
    assert ends([first])[0][2] == 1 and "another host was lost" in run.result["error"]
    mlpx("resume", "r", f"trainer.epochs={run.epochs_logged + 1}")


@pytest.mark.slow
def test_hosts_with_different_runs_refuse_to_train(hosts):
    for _, err, code in ends(hosts("train", *RANDOM, own=((), ("seed=1",)))):
        assert code == 2 and "has another run" in err
    assert not Path("outputs").exists()


def test_the_hosts_must_be_named_in_full():
    assert "needs trainer.host," in refused("train", *RANDOM, "trainer.hosts=2")
    assert "need trainer.hosts above 1" in refused("train", *RANDOM, "trainer.host=1")
    where = "trainer.hosts=2", "trainer.host=0", "trainer.coordinator=127.0.0.1:1"
    assert "hydra/launcher=dask" in refused("train", "-m", *RANDOM, *where)
