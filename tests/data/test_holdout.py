"""Each structure is found in many tables, and not in the innocent tables that resemble them."""

import numpy as np
import pytest
from handmade import dates, handmade, labels, names
from support import source, table

from mlpx.config.schema import DatasetConfig
from mlpx.data.holdout import check_order, choose_holdout
from mlpx.errors import UsageError

SEEDS = range(6)


def found(columns, **how):
    return choose_holdout(handmade(columns, **how), DatasetConfig())


def noise(random, rows, columns=2):
    return {f"x{n}": random.normal(size=rows) for n in range(columns)}


@pytest.mark.parametrize("copied", [1, 0.1])
@pytest.mark.parametrize(
    "features",
    [
        lambda r: noise(r, 500, 1),
        lambda r: noise(r, 500, 8),
        lambda r: {"x": r.normal(size=500).round(4), "c": names(r.integers(0, 3, 500))},
        lambda r: {f"c{n}": r.integers(0, 5, 500) for n in range(12)},
        lambda r: {"income": r.integers(0, 10**5, 500), "age": r.integers(18, 80, 500)},
    ],
)
def test_copies_share_a_group(features, copied):
    for random in map(np.random.default_rng, SEEDS):
        rows = random.permutation(np.r_[:500, : int(500 * copied), : int(500 * copied)])
        holdout = found(features(random) | {"y": labels(random.random(500) < 0.5)}, rows=rows)
        assert "copies" in holdout.description
        assert len(set(zip(rows, holdout.groups, strict=True))) == len(set(rows))
        assert len(set(holdout.groups)) > 480


@pytest.mark.parametrize(("columns", "levels"), [(2, 3), (4, 4), (6, 4), (3, 25), (14, 2)])
@pytest.mark.parametrize("dependence", [0, 0.8])
def test_natural_repeats_are_no_copies(columns, levels, dependence):
    for random in map(np.random.default_rng, SEEDS):
        cells, common = random.integers(0, levels, (columns, 2000)), random.integers(0, 2, 2000)
        cells = np.where(random.random(cells.shape) < dependence, common, cells)
        y = labels(cells[0] + random.normal(size=2000) > 1)
        assert not found({f"c{n}": c for n, c in enumerate(cells)} | {"y": y}).description


def panel(random, who, effect=1.0, spread=0.5):
    y = effect * random.normal(size=who.max() + 1)[who] + spread * random.normal(size=len(who))
    return noise(random, len(who)) | {"y": y}


def traits(random, who):
    return {name: random.integers(0, 9, who.max() + 1)[who] for name in ("a", "b")}


EVEN = np.repeat(np.arange(120), 6)
UNEVEN = np.repeat(np.arange(150), np.arange(150) % 11 + 1)
FEW = np.repeat(np.arange(12), 100)


@pytest.mark.parametrize(
    ("name", "who", "spell", "shuffled", "make"),
    [
        ("patient_id", UNEVEN, names, True, lambda r, who: panel(r, who, 0.6, 1)),
        ("PatientID", UNEVEN, np.asarray, True, panel),
        ("device", FEW, names, True, panel),
        ("id", UNEVEN, np.asarray, True, panel),
        ("k", EVEN, names, True, panel),
        ("k", EVEN, np.asarray, True, panel),
        ("k", UNEVEN, names, False, panel),
        ("k", UNEVEN, names, True, lambda r, who: panel(r, who) | traits(r, who)),
        ("k", UNEVEN, names, True, lambda r, who: panel(r, who, spread=0.1)),
        (
            "k",
            UNEVEN,
            names,
            True,
            lambda r, w: noise(r, len(w)) | {"y": labels(r.random(150) < 0.5)[w]},
        ),
    ],
)
def test_individuals_are_held_out_whole(name, who, spell, shuffled, make):
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        rows = random.permutation(len(who)) if shuffled else np.arange(len(who))
        columns = make(random, who) | {name: spell(who)}
        holdout = found(columns, rows=rows, ignored=[name] * (seed % 2))
        assert (holdout.group_column, holdout.order) == (name, None)
        assert len(set(zip(who[rows], holdout.groups, strict=True))) == who.max() + 1
        assert "dataset.split=random" in holdout.description


@pytest.mark.parametrize(
    ("name", "levels", "effect"),
    [
        ("k", 6, 5), ("k", 30, 5), ("k", 200, 0.2), ("k", 200, 0.7), ("lecturer_id", 300, 0.2),
        ("zip_code", 200, 5), ("product_type", 100, 5), ("customer_type", 10, 5), ("user", 200, 0),
    ],
)  # fmt: skip
def test_categories_are_no_individuals(name, levels, effect):
    for seed in SEEDS:
        random = np.random.default_rng(seed)
        codes = random.integers(0, levels, 2000)
        columns = panel(random, codes, effect) | {name: names(codes) if seed % 2 else codes}
        assert not found(columns).description


def test_an_amount_that_decides_the_target_is_no_code():
    for random in map(np.random.default_rng, SEEDS):
        size = random.integers(0, 200, 1500)
        for y in (size * 2.0, np.sin(size / 9), labels(size > 70)):
            assert not found(noise(random, 1500) | {"size": size, "y": y}).description


def test_rows_without_an_individual_stand_alone_and_copies_join_individuals():
    random = np.random.default_rng(0)
    columns = panel(random, EVEN) | {"patient": np.where(EVEN < 10, "", names(EVEN))}
    assert len(set(found(columns).groups[:60])) == 60
    rows = np.r_[:720, 60:120]
    columns = {name: cells[rows] for name, cells in columns.items()}
    columns["patient"][720:] = "new"
    groups = found(columns, ignored=["patient"]).groups
    assert len(set(groups[60:120]) | set(groups[720:])) == 1


def walks(random, stores, days):
    y = random.normal(size=(stores, days)).cumsum(1) + random.normal(0, 30, (stores, 1))
    store, day = np.divmod(np.arange(stores * days), days)
    return {"store": names(store), "date": dates(day), "y": y.ravel()}


@pytest.mark.parametrize(("stores", "days"), [(1, 300), (5, 200), (60, 25)])
@pytest.mark.parametrize("name", ["date", "sold"])
@pytest.mark.parametrize("layout", ["as made", "reversed", "shuffled", "thinned"])
def test_series_are_held_out_by_time(stores, days, name, layout):
    for random in map(np.random.default_rng, SEEDS[:4]):
        columns, rows = walks(random, stores, days), random.permutation(stores * days)
        columns[name] = columns.pop("date")
        chosen = {"as made": np.sort(rows), "reversed": np.sort(rows)[::-1], "shuffled": rows}
        rows = chosen.get(layout, rows[: len(rows) // 2])
        holdout = found(columns, rows=rows)
        assert (holdout.order_column, holdout.groups) == (name, None)
        assert (np.diff(columns[name][rows][np.argsort(holdout.order)]).astype(int) >= 0).all()


@pytest.mark.parametrize("name", ["birth_date", "signup_date", "joined", "when"])
def test_a_date_that_is_an_attribute_orders_nothing(name):
    for random in map(np.random.default_rng, SEEDS):
        day, x = random.integers(0, 2000, 800), random.normal(size=800)
        for y in (x + random.normal(size=800), day / 500 + x, labels(day / 500 + x > 2), day * 1.0):
            columns = {name: dates(day), "x": x, "y": y}
            assert not found(columns).description
            assert name == "when" or not found(columns, rows=np.argsort(day)).description


def test_a_date_that_each_individual_has_one_of_orders_nothing():
    for random in map(np.random.default_rng, SEEDS):
        admitted = dates(random.integers(0, 900, 150))[UNEVEN]
        holdout = found(panel(random, UNEVEN) | {"patient": names(UNEVEN), "admitted": admitted})
        assert (holdout.group_column, holdout.order) == ("patient", None)


def test_a_word_for_individuals_may_also_name_an_amount_or_a_kind():
    random = np.random.default_rng(0)
    size = random.integers(0, 12, 900)
    columns = noise(random, 900) | {"y": size + random.normal(size=900)}
    assert not found(columns | {"family": size}).description
    assert not found(columns | {"subject": np.array(list("abcdefghijkl"))[size]}).description


def test_times_that_are_not_read_as_dates():
    random, step = np.random.default_rng(0), np.arange(600)
    y, shuffled = random.normal(size=600).cumsum(), random.permutation(600)
    for clock in ({"timestamp": 1.7e9 + 60 * step}, {"day": step}):
        assert found(clock | {"y": y}, rows=shuffled).order_column == next(iter(clock))
    calendar = {"Year": 1970 + step // 12, "Month": step % 12 + 1}
    holdout = found(calendar | {"y": y}, rows=shuffled)
    assert list(np.argsort(holdout.order)) == list(np.argsort(shuffled))
    year = random.integers(1950, 2020, 600)
    assert not found({"year": year, "y": year + y[shuffled]}).description


def test_individuals_over_time_give_both_in_any_order_of_columns():
    columns = walks(np.random.default_rng(0), 40, 30)
    columns["sensor"] = columns.pop("store")
    first, second = found(columns), found(dict(reversed(columns.items())))
    assert (first.group_column, first.order_column) == ("sensor", "date")
    assert first.description == second.description
    assert not choose_holdout(handmade(columns), DatasetConfig(split="random")).description


def test_large_tables_are_judged_by_a_sample():
    random = np.random.default_rng(0)
    who = random.integers(0, 30_000, 150_000)
    assert found(panel(random, who) | {"user": who}).group_column == "user"
    copied = found(panel(random, np.arange(100_000)), rows=np.r_[:100_000, :20_000])
    assert len(np.unique(copied.groups)) == 100_000
    assert found(walks(random, 100, 1000), rows=random.permutation(10**5)).order_column == "date"


def test_typed_splits_are_obeyed():
    table(g=names(EVEN), t=EVEN % 7, x=EVEN / 3, y=EVEN * 0.5)
    both = DatasetConfig(split="group", group="g", order_by="t")
    holdout = choose_holdout(source("t.csv", "dataset.group=g", "dataset.order_by=t"), both)
    assert holdout.description == 'by "g" and in order of "t"'
    assert list(holdout.order) == list(EVEN % 7)
    holdout = choose_holdout(source("t.csv"), DatasetConfig(split="ordered"))
    assert (holdout.groups, list(holdout.order)) == (None, list(range(720)))


@pytest.mark.parametrize("stores", [1, 4])
def test_the_end_of_a_file_that_is_newest_first_is_not_held_out(stores):
    columns, ordered = walks(np.random.default_rng(0), stores, 50), DatasetConfig(split="ordered")
    check_order(handmade(columns), ordered)
    backward = handmade(columns, rows=slice(None, None, -1))
    check_order(backward, DatasetConfig())
    with pytest.raises(UsageError, match=r"dataset\.order_by=date"):
        check_order(backward, ordered)
