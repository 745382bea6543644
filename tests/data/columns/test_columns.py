"""What becomes of each type of column."""

import numpy as np
import pytest
from helpers.commands import mlpx, prepared, refused
from helpers.sample_data import customers, table

from mlpx.data.columns.categorical import MAX_CATEGORIES

GENERATOR = np.random.default_rng(0)
X, Y = GENERATOR.normal(size=(2, 200)).round(3)


def column(cells, *overrides, name="c"):
    data = prepared(*table(**{name: list(np.resize(cells, 200))}, x=X, y=Y), *overrides)
    return data.encoder.schema.features[0], data


def test_missing_codes_among_numbers_are_missing_and_get_a_flag():
    found, data = column([*map(str, X[:46]), "?", "n/a", "#DIV/0!", "  "])
    assert (found.type, found.missing) == ("numeric", 16)
    parts = [(n.column, n.part) for n in data.encoder.numbers]
    flags = data.train.numbers[:, parts.index(("c", "missing"))]
    np.testing.assert_array_equal(flags, data.train.positions % 50 >= 46)
    assert np.isfinite(data.train.numbers).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cells", "keys"),
    [
        (["NA", "None", "EU"], ["EU", "NA", "None"]),
        (["007", "7", "12"], ["007", "12", "7"]),
        (["0", "1", "1.0", "3+"], ["0", "1", "3+"]),
        (["TRUE", "True", "false", ""], ["", "false", "true"]),
    ],
)
def test_categories(cells, keys):
    assert column(cells)[1].encoder.categories[0].keys == keys


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cells", "reason", "override"),
    [
        ("No", np.arange(200), "an ID", "dataset.numeric=No"),
        ("index", GENERATOR.permutation(200) + 1000, "an ID", "dataset.numeric=index"),
        ("userId", GENERATOR.choice(10**6, 200, replace=False), "an ID", "dataset.numeric=userId"),
        ("c", [f"u{n}" for n in range(190)], "an ID or name", "dataset.categorical=c"),
        (
            "c",
            [f"it was fine on day {n}" for n in range(120)],
            "free text",
            "dataset.text=c",
        ),
        ("c", [5], "constant", None),
        ("c", [""], "empty", None),
    ],
)
def test_useless_columns_are_ignored_with_the_way_to_keep_them(name, cells, reason, override):
    found, data = column(cells, name=name)
    assert (found.type, data.encoder.column_names) == ("ignored", ["x"])
    assert found.reason.startswith(reason)
    if override:
        assert override.split("=")[0] in data.guesses[0]["reason"]
        assert column(cells, override, name=name)[0].type != "ignored"


@pytest.mark.parametrize("name", ["age", "x1", "HEIGHT"])
def test_whole_numbers_that_only_look_like_a_counter_stay(name):
    assert column(np.arange(200), name=name)[0].type == "numeric"


def test_a_column_that_varies_only_in_held_out_rows_is_ignored():
    found, _ = column([1] * 199 + [2], "dataset.split=ordered", "model=mlp")
    assert found.type == "ignored"


def test_infinite_and_absurd_cells_are_named():
    found, data = column([*map(str, X[:98]), "inf", "1e300"])
    assert found.missing == 4
    assert '"c" is infinite' in data.record["warnings"][0]
    assert np.isfinite(data.train.numbers).all()


@pytest.mark.slow
def test_a_leak_draws_a_warning():
    assert '"c" may leak the target' in str(column(Y * 3 + 1)[1].record["warnings"])
    labels = np.where(Y > 0, "yes", "no")
    for leak in (Y, np.where(Y > 0, "left", "stayed")):
        warnings = prepared(*table(leak=leak, x=X + Y, y=labels)).record["warnings"]
        assert [str(warning).split()[0] for warning in warnings] == ['"leak"']


@pytest.mark.slow
def test_many_categories_take_bounded_memory():
    towns = np.arange(300_000) % 100_000
    data = prepared(*table(town=np.char.add("t", towns.astype(str)), y=towns % 2))
    assert data.encoder.widths == (0, 0, (MAX_CATEGORIES,))
    assert data.train.codes.shape == (300_000, 1)


def test_a_date_gives_a_trend_and_cycles():
    columns, amount = customers()
    inputs = prepared(*table(**columns, y=amount)).encoder
    parts = {n.part.split("_")[0] for n in inputs.numbers if n.column == "joined"}
    assert parts == {"value", "year", "week", "day"}


def test_weights_are_checked_and_are_no_feature():
    found, data = column([1, 3], "dataset.weight=c")
    assert found.type == "ignored"
    assert data.train.weights.mean() == pytest.approx(1)
    assert "line 3: a weight" in refused(
        "inspect", *table(c=[1, -1] * 100, x=X, y=Y), "dataset.weight=c"
    )


@pytest.mark.slow
def test_inspect_prints_the_decisions_as_plain_text():
    columns, amount = customers()
    out = mlpx("inspect", *table(**columns, **{"\x1b[31m[bold]": amount**2}, y=amount)).out
    words = [line.split() for line in out.splitlines()]
    assert ["age", "numeric", "43", "missing"] in words
    assert ["\\x1b[31m[bold]", "numeric"] in words
    assert all(
        part in out
        for part in ("an ID", "regression", "300 rows, 9-fold cross-validation", "hidden 1")
    )


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ([*map(str, X[:60]), "05"], "numeric"),
        ([f"R$ {abs(x):.2f}" for x in X], "numeric"),
        ([20240131, 20231105, 20240229], "date"),
    ],
)
def test_untidy_columns_keep_their_type(cells, kind):
    assert column(cells)[0].type == kind
