"""A guess loses no data, can be overruled, and is stored with its run and never made again."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers.commands import CROSSED, SMALL, mlpx, prepared, refused, train
from helpers.sample_data import table

from mlpx.sklearn import Regressor

DRAW = np.random.default_rng(0)
ROWS = 600
A, B = DRAW.normal(size=(2, ROWS)).round(3)
EARNEST = ("model=mlp", "model.hidden=[32,32]", "trainer.epochs=60", "optimizer.learning_rate=0.01")


def inspected(*overrides):
    return json.loads(mlpx("inspect", *overrides, "--json").out)


def report():
    """A file that draws a guess of nearly every kind."""
    lines = ["Visits", "row;patient_id;zip;town;age;price", ";;;;years;EUR"]
    age, price = np.where(np.arange(120) % 12, 30 + np.arange(120) % 41, 999), 50 + 9 * A[:120]
    for n in range(120):
        town = ["Oslo", "Rome", "Rome", "ROME"][n % 4]
        lines.append(f"{n};P{n // 4};{1000 + n % 9};{town};{age[n]};{price[n]:.2f}")
    lines += [f";;;Total;{age.sum()};{price.round(2).sum():.2f}", "Source: made up"]
    Path("t.csv").write_text("\n".join(lines) + "\n")
    return "dataset.path=t.csv", "dataset.target=price"


@pytest.mark.slow
def test_inspect_lists_each_guess_once_as_a_setting_that_can_be_typed():
    found = inspected(*(given := (*report(), "model=mlp")))
    guessed = {guess["setting"]: guess["value"] for guess in found.pop("guesses")}
    assert guessed == {
        "dataset.separator": ";", "dataset.skip_rows": 1, "dataset.units_rows": 1,
        "dataset.totals": "anywhere", "dataset.notes": "skip", "dataset.ignore": ["row"],
        "dataset.categorical": ["zip"], "dataset.merge_case": True, "dataset.find_markers": True,
        "dataset.group": "patient_id", "task.non_negative": True,
    }  # fmt: skip
    kinds = ["ignored", "ignored", "categorical", "categorical", "numeric"]
    columns = dict(zip(["row", "patient_id", "zip", "town", "age"], kinds, strict=True))
    assert found == {
        "rows": 120, "columns": columns, "task": "regression", "group": "patient_id",
        "order_by": None,
    }  # fmt: skip
    typed = [f"{key}={json.dumps(value)}".replace('"', "") for key, value in guessed.items()]
    assert train(*given, *SMALL[1:]).bits == train(*given, *SMALL[1:], *typed).bits
    printed = mlpx("inspect", *given)
    assert (printed.out + printed.err).count("dataset.totals=keep") == 1


@pytest.mark.slow
@pytest.mark.parametrize("model", [SMALL, CROSSED])
def test_nothing_is_guessed_again(model, monkeypatch):
    run = train(*report(), *model)
    before = run.result

    def fail(*arguments, **options):
        raise AssertionError("a guess was made again")

    for name in (
        "data.guess.rows._data_rows", "tables.delimited.read_heading",
        "tables.delimited.find_separator", "data.read.columns.TableReader.infer",
        "training.guesses.guess_scheme", "training.guesses.guess_outliers",
    ):  # fmt: skip
        monkeypatch.setattr(f"mlpx.{name}", fail)
    train(f"model.init_from={run}", "trainer.epochs=1")
    for name in ("hold_out", "cross_folds"):
        monkeypatch.setattr(f"mlpx.data.split.make.{name}", fail)
    assert run.evaluate() == pytest.approx(before["test"] | {"rows": before["rows"]["test"]})
    mlpx("report", run)
    assert "Partial dependence" in (run.path / "report.html").read_text()
    mlpx("resume", run, "trainer.epochs=5")
    assert [run.result[key] for key in ("rows", "data", "guesses")] == [
        before[key] for key in ("rows", "data", "guesses")
    ]


@pytest.mark.slow
def test_a_price_of_999_stops_the_run_and_can_then_be_learnt():
    top = A > 1.3
    given = table(tier=np.where(top, "top", "basic"), b=B, y=np.where(top, 999, 100 + 9 * B))
    error = refused("train", *given)
    assert "find_markers=true" in error and "find_markers=false" in error
    run = train(*given, *EARNEST, "dataset.find_markers=false")
    assert run.predict("t.csv").filter(top)["prediction"].mean() == pytest.approx(999, rel=0.02)
    assert "with a missing target" in train(*given, *SMALL, "dataset.find_markers=true").err


@pytest.mark.slow
def test_a_feature_of_999_is_learnt_apart_from_the_blanks():
    price, count = DRAW.uniform(5, 90, ROWS).round(), DRAW.integers(1, 6, ROWS)
    price[::8] = 999
    shown = np.where(np.arange(ROWS) % 8 == 1, np.nan, price)
    run = train(*table(price=shown, count=count, y=price * count + A), *EARNEST)
    assert run.result["test"]["r2"] > 0.99


def test_na_as_a_common_label_is_asked_about():
    given = table(a=["NA", *A[1:].astype(str)], y=np.resize(["NA", "EU", "APAC"], ROWS))
    assert "dataset.find_markers=false" in refused("inspect", *given)
    assert prepared(*given, "dataset.find_markers=false").task.classes == ["APAC", "EU", "NA"]


@pytest.mark.slow
def test_large_claims_are_asked_about_and_the_estimator_keeps_them():
    loss = (A > 0.5) * DRAW.gamma(2, 300, ROWS).round(2)
    loss[[10, 20]] = 185_000, 410_250
    given = table(a=A, b=B, y=loss)
    assert all(each in refused("train", *given) for each in ("line 12", "line 22", "find_slips"))
    rows = [
        train(*given, *CROSSED, f"dataset.find_slips={typed}").evaluate()["rows"]
        for typed in ("false", "true")
    ]
    assert rows == [ROWS, ROWS - 2]
    fitted = Regressor("mlp", hidden=[4], epochs=1).fit(np.column_stack([A, B]), loss)
    assert fitted.model_.result["data"]["rows"] == ROWS


def test_a_panel_is_tested_on_its_last_year_however_few_it_has():
    state, year = np.divmod(DRAW.permutation(ROWS), 3)
    data = prepared(*table(state=state, year=2020 + year, a=A, y=A + year))
    assert set(year[data.test.positions]) == {2}
    assert data.rows == {"train": ROWS, "validation": ROWS // 3, "test": ROWS // 3}
    found = inspected(*table(state_id=state, year=2020 + year, a=A, y=A + year))
    assert (found["group"], found["order_by"]) == ("state_id", None)


def test_a_time_column_that_the_target_rises_with_is_no_leak():
    data = prepared(*table(week=np.arange(ROWS), a=A, y=np.arange(ROWS) ** 1.5 + A))
    assert (data.record["scheme"]["clock"], data.record["giveaways"]) == (["week"], [])


@pytest.mark.slow
def test_a_margin_that_was_never_negative_in_training_can_be():
    revenue = DRAW.uniform(100, 1000, ROWS).round(2)
    cost = (revenue * DRAW.uniform(0.1, 1, ROWS)).round(2)
    path, _ = table(revenue=revenue, cost=cost, margin=revenue - cost)
    run = train(path, "dataset.target=margin", "model=perceptron", "trainer.epochs=40")
    table("new.csv", revenue=[400], cost=[720])
    assert run.predict("new.csv").item() == pytest.approx(-320, rel=0.05)


def test_the_ids_of_a_guessed_group_reach_no_file():
    run = train(*table(customer_id=[f"C{n // 6:04}x" for n in range(ROWS)], a=A, y=A + B), *SMALL)
    mlpx("export", run, "-o", run.path / "model.onnx")
    assert not any(b"C0042x" in file.read_bytes() for file in run.path.rglob("*.*"))


def test_a_target_that_looks_like_times_of_day_is_a_duration():
    times = [f"02:{10 + n % 45}:{n % 60:02}" for n in range(ROWS)]
    assert prepared(*table(a=A, y=times)).task.centre == pytest.approx([9138], abs=30)


def test_extrapolation_and_merging_by_case_can_be_switched_off():
    given = table(
        a=A, c=np.resize(["north", "north", "North", "south"], ROWS), y=20 + 3 * A + B / 9
    )
    assert {"dataset.extrapolate", "dataset.merge_case"} == {
        guess["setting"] for guess in prepared(*given).guesses
    }
    plain = prepared(*given, "dataset.extrapolate=false", "dataset.merge_case=false")
    assert (plain.guesses, plain.encoder.numbers[0].trend) == ([], False)
    assert plain.encoder.categories[0].keys == ["North", "north", "south"]


def test_the_baseline_after_init_from_is_this_datas_mean():
    first = train(*table(a=A, y=A), *SMALL)
    table("later.csv", a=B, y=B + 2)
    later = train(f"model.init_from={first}", "dataset.path=later.csv", "trainer.epochs=1")
    assert later.result["baseline"]["test"]["rmse"] == pytest.approx(1, abs=0.2)


@pytest.mark.slow
def test_a_weekly_cycle_bends_neither_the_baseline_nor_the_curve_of_a_date():
    days = np.arange(32 * 35)  # Evenly spaced quantiles of these all fall on one weekday.
    riders = np.where(days % 7 < 2, 5.0, 20.0) + DRAW.normal(0, 0.3, len(days))
    dates = (np.datetime64("2020-01-04") + days).astype(str)
    run = train(*table(date=dates, y=riders), *EARNEST, "dataset.split=random")
    effects = pl.read_csv(mlpx("explain", run, "t.csv").out.encode())
    assert effects["baseline"][0] == pytest.approx(effects["prediction"].mean(), rel=0.05)
    curve = pl.read_csv(mlpx("explain", run, "t.csv", "--column", "date").out.encode())
    assert curve["prediction"].to_numpy() == pytest.approx(riders.mean(), rel=0.1)


@pytest.mark.slow
def test_sets_hold_each_class_and_the_prediction():
    def rare(name, rows):
        x = DRAW.normal(size=rows)
        y = np.where(DRAW.random(rows) < 1 / (1 + np.exp(3.2 - x)), "bad", "good")
        return table(name, x=x, y=y), y

    (given, _), (_, truth) = rare("t.csv", 4000), rare("new.csv", 6000)
    run = train(*given, *CROSSED, "task.costs={bad:10,good:1}")
    predictions = run.predict("new.csv", "--interval", "0.9")
    sets = predictions["classes"].str.split("|").to_list()
    assert all(said in own for said, own in zip(predictions["prediction"], sets, strict=True))
    held = np.array([true in own for true, own in zip(truth, sets, strict=True)])
    assert min(held[truth == "bad"].mean(), held[truth == "good"].mean()) > 0.85


@pytest.mark.slow
def test_an_ignored_year_still_orders_the_rows_and_a_blank_day_keeps_its_year():
    year, month = 2000 + np.arange(ROWS) // 30, 1 + np.arange(ROWS) % 30 // 3
    day = [None if n >= ROWS - 10 else 1 + n % 3 for n in range(ROWS)]
    given = *table(year=year, month=month, day=day, a=A, y=B), *SMALL
    for more in ([], ["dataset.ignore=[year]"]):
        assert prepared(*given, *more).train.positions.max() < ROWS * 0.75
    run = train(*given, "dataset.ignore=[year]")
    assert run.evaluate()["rmse"] == pytest.approx(run.result["test"]["rmse"])


def test_a_rare_na_among_labels_that_are_spelt_like_it_is_asked_about():
    labels = np.where(np.arange(ROWS) % 20, np.where(A > 0, "EU", "AS"), "NA")
    given = table(a=["NA", *map(str, A[1:])], y=labels)
    assert "dataset.find_markers=false" in refused("inspect", *given)
