"""A damaged Parquet file gives our error, and no backtrace from Rust."""

import os

import polars as pl
import pytest

from mlpx.tables.panics import quiet_panics


def test_only_a_panic_s_output_is_dropped(capfd):
    def panic():
        os.write(2, b"backtrace")
        raise pl.exceptions.PanicException("unwrap")

    with quiet_panics():
        os.write(2, b"news")
    with pytest.raises(pl.exceptions.ComputeError, match="damaged"), quiet_panics():
        panic()
    assert capfd.readouterr().err == "news"
