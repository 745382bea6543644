import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from helpers.commands import prepared, refused
from helpers.sample_data import arrays

from mlpx.data import builtin
from mlpx.data.scaling import SCALINGS, Scale, apply_scales
from mlpx.errors import UsageError
from mlpx.tables import limits

X = np.random.default_rng(0).normal(size=(120, 3))


def idx(array):
    shape = b"".join(n.to_bytes(4) for n in array.shape)
    return bytes([0, 0, 8, array.ndim]) + shape + array.astype(np.uint8).tobytes()


def test_the_bundled_mnist_is_the_published_one():
    digests = {
        hashlib.md5(gzip.decompress(f.read_bytes())).hexdigest()[:8]
        for f in (builtin.BUNDLED / "mnist").iterdir()
    }
    assert digests == {"6bbc9ace", "a25bea73", "2646ac64", "27ae3e4e"}


def test_a_folder_of_idx_files():
    images = np.random.default_rng(0).integers(0, 256, (40, 4, 5))
    Path("train-images-idx3-ubyte").write_bytes(idx(images))
    Path("train-labels-idx1-ubyte.gz").write_bytes(gzip.compress(idx(np.arange(40) % 4)))
    data = prepared("dataset.path=.")
    np.testing.assert_array_equal(data.train.numbers, images[data.train.positions].reshape(-1, 20))
    assert data.train.numbers.dtype == np.uint8
    Path("train-images-idx3-ubyte").write_bytes(idx(images)[:-3])
    assert "train-images-idx3-ubyte should hold" in refused("inspect", "dataset.path=.")


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"features": X}, "It holds: features"),
        ({"x": X}, "a y for each x"),
        ({"x": X, "y": np.arange(5)}, "each of the 120 rows"),
        ({"x": np.where(X > 2, np.nan, X), "y": X[:, 0]}, "is nan"),
        ({"x": X, "y": np.zeros(120)}, "one value only"),
        ({"x": X.astype(object), "y": X[:, 0]}, "cannot read"),
        ({"x_train": X, "y_train": X[:, 0], "x_test": X[:, :2], "y_test": X[:, 0]}, "shape (3,)"),
    ],
)
def test_bad_arrays_are_refused(named, message):
    assert message in refused("inspect", arrays(**named))


def test_several_ones_in_a_row_are_no_classes():
    assert "several ones" in refused("inspect", arrays(x=X, y=(X > 0) * 1), "task=multiclass")


@pytest.mark.parametrize(
    ("scaling", "expected"),
    [
        ("standard", np.array([-4, -3, -2, -1, 10]) / 26**0.5),
        ("minmax", np.array([0, 1, 2, 3, 14]) / 14),
        ("symmetric", np.array([-7, -6, -5, -4, 7]) / 7),
        ("robust", [-1, -0.5, 0, 0.5, 6]),
        ("pixels", np.array([1, 2, 3, 4, 15]) / 255),
        ("none", [1, 2, 3, 4, 15]),
    ],
)
def test_scalings(scaling, expected):
    values = np.array([1.0, 2, 3, 4, 15])
    np.testing.assert_allclose(
        apply_scales(values, [Scale.fit(values, scaling)]), expected, rtol=1e-6
    )


@pytest.mark.parametrize("scaling", sorted(SCALINGS.keys() - {"pixels", "none"}))
def test_extreme_columns_keep_their_signal_within_bounds(scaling):
    ramp = np.linspace(0, 1, 5000)
    for values in (ramp * 1e-20, 1.7e9 + ramp, (ramp == 1) * 1.0):
        scaled = apply_scales(values, [Scale.fit(values, scaling)])
        assert 0.99 <= np.ptp(scaled) <= 21
        assert len(np.unique(scaled)) == len(np.unique(values))


def test_a_file_that_expands_too_far_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXPANDED_BYTES", 10_000)
    Path("t.csv.gz").write_bytes(gzip.compress(b"0" * 10**7))
    np.savez_compressed("a.npz", x=np.zeros(10**7))
    assert "expands" in refused("inspect", "dataset.path=t.csv.gz")
    assert "expands" in refused("inspect", "dataset.path=a.npz")


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    Path("served").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=Path("served").absolute())
    with HTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{httpd.server_port}/"
        httpd.shutdown()


def test_a_download_is_checked_kept_and_mended(server):
    served, cached = Path("served/a.gz"), Path("cache/a.gz")
    fetch = partial(
        builtin.download, server, {"a.gz": hashlib.sha256(b"right").hexdigest()}, Path("cache")
    )
    with pytest.raises(UsageError, match=r"dataset\.path=FOLDER"):
        fetch()
    served.write_bytes(gzip.compress(b"wrong"))
    with pytest.raises(UsageError, match="checksum"):
        fetch()
    served.write_bytes(gzip.compress(b"right"))
    fetch()
    served.unlink()
    fetch()
    assert gzip.decompress(cached.read_bytes()) == b"right"
