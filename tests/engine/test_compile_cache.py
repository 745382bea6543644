"""The compile cache must never give a program that was compiled for something else."""

import os
from pathlib import Path

import jax
import numpy as np
import pytest
from helpers.commands import RANDOM, train

from mlpx.engine import compile_cache, compiler
from mlpx.engine.compile_cache import CACHE


@pytest.fixture
def compilations(monkeypatch):
    """Use an empty cache, and count what is compiled."""
    train(*RANDOM)  # A process opens its cache once.
    monkeypatch.setattr(CACHE, "folder", None)
    monkeypatch.setattr(compiler, "USED", set())
    CACHE.open(Path("cache").absolute())
    done, compile_now = [], compiler.Compiled._compile
    monkeypatch.setattr(
        compiler.Compiled, "_compile", lambda *given: done.append(1) or compile_now(*given)
    )
    return done


def afresh(*overrides):
    """Train as a new process would."""
    compiler.compiled_once.cache_clear()
    return train(*RANDOM, *overrides)


def call_afresh(function):
    compiler.compiled_once.cache_clear()
    device = jax.sharding.make_single_device_sharding(jax.devices()[0])
    return compiler.compiled(function, (), device, ())(0, np.ones(5000, np.float32)).sum()


def test_a_stored_program_gives_the_same_bits_and_a_damaged_one_is_replaced(compilations):
    first = afresh()
    assert (afresh().bits, len(compilations)) == (first.bits, 2)
    for entry in Path("cache").iterdir():
        entry.write_bytes(entry.read_bytes()[:-50])
    assert (afresh().bits, afresh().bits, len(compilations)) == (first.bits, first.bits, 4)
    assert Path("cache").stat().st_mode & 0o077 == 0


def test_other_settings_or_other_source_are_compiled_again(compilations, monkeypatch):
    changes = "seed=0", "model.activation=tanh", "model.activation=sigmoid", "optimizer.beta1=0.5"
    assert len({afresh(change).history[-1]["train_loss"] for change in changes}) == 4
    compilations.clear()
    monkeypatch.setattr(compile_cache, "_source_digest", lambda: "edited")
    afresh()
    assert len(compilations) == 2


@pytest.mark.parametrize("size", [1, 5000])
def test_a_users_part_is_told_apart_by_the_values_that_it_reads(size, compilations):
    compiler.USED.add("my.part")

    def part_with(last):
        values = np.append(np.zeros(size - 1), [last]).astype(np.float32)
        return lambda x: x * np.broadcast_to(values, x.shape) / (len(x) // size)

    sums = [call_afresh(part_with(last)) for last in (2, 3, 2)]
    assert (sums, len(compilations)) == (pytest.approx([2, 3, 2], 1e-3), 2)


def test_a_part_that_calls_back_into_python_is_not_stored(compilations):
    compiler.USED.add("my.part")
    seen = []
    for _ in range(2):
        call_afresh(lambda x: jax.debug.callback(lambda: seen.append(1)) or x)
    jax.effects_barrier()
    assert (len(seen), list(Path("cache").iterdir())) == (2, [])


def test_the_least_recently_used_programs_make_room(compilations, monkeypatch):
    monkeypatch.setattr(compile_cache, "MAX_BYTES", 25)
    for name in "abc":
        compile_cache._store(Path("cache", name), bytes(10))
        os.utime(Path("cache", name), (ord(name), ord(name)))
    assert sorted(path.name for path in Path("cache").iterdir()) == ["b", "c"]


def test_nothing_is_stored_if_the_source_was_edited_after_its_import(compilations, monkeypatch):
    Path("edited.py").touch()
    monkeypatch.setattr(compile_cache, "SOURCES", [Path("edited.py")])
    afresh()
    assert (len(compilations), list(Path("cache").iterdir())) == (2, [])


def test_another_users_entries_are_not_loaded(compilations, monkeypatch):
    afresh()
    monkeypatch.setattr(os, "geteuid", lambda: os.getuid() + 1)
    afresh()
    assert len(compilations) == 4
