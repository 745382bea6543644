"""Groups, time columns and duplicates are found by what a table declares, and by nothing else."""

import numpy as np
import pytest
from helpers.commands import load_table
from helpers.in_memory_datasets import dates, in_memory_dataset, labels, names
from helpers.sample_data import table
from helpers.table_reading import trained

from mlpx.config.schema import DatasetConfig
from mlpx.data.dataset import Scheme
from mlpx.data.guess.scheme import guess_scheme
from mlpx.data.split.groups import with_scheme
from mlpx.errors import UsageError

SEEDS = range(6)


def holdout_of(dataset, settings):
    return with_scheme(*guess_scheme(dataset, settings))


def found(columns, **how):
    return holdout_of(in_memory_dataset(columns, **how), DatasetConfig())


def read(columns, **settings):
    """The dataset and the scheme of a table that goes through the reader."""
    table = trained(columns, **settings)
    return guess_scheme(table.dataset, table.settings)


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
        assert holdout.scheme == Scheme(copies=True)
        assert len(set(zip(rows, holdout.groups, strict=True))) == len(set(rows))
        assert len(set(holdout.groups)) > 480


@pytest.mark.parametrize(("columns", "levels"), [(2, 3), (4, 4), (6, 4), (3, 25), (14, 2)])
@pytest.mark.parametrize("dependence", [0, 0.8])
def test_natural_repeats_are_no_copies(columns, levels, dependence):
    for random in map(np.random.default_rng, SEEDS):
        cells, common = random.integers(0, levels, (columns, 2000)), random.integers(0, 2, 2000)
        cells = np.where(random.random(cells.shape) < dependence, common, cells)
        y = labels(cells[0] + random.normal(size=2000) > 1)
        assert found({f"c{n}": c for n, c in enumerate(cells)} | {"y": y}).scheme == Scheme()


def panel(random, who, effect=1.0, spread=0.5):
    y = effect * random.normal(size=who.max() + 1)[who] + spread * random.normal(size=len(who))
    return noise(random, len(who)) | {"y": y}


EVEN = np.repeat(np.arange(120), 6)
UNEVEN = np.repeat(np.arange(150), np.arange(150) % 11 + 1)
FEW = np.repeat(np.arange(12), 100)


RANDOM = np.random.default_rng(0)


@pytest.mark.slow
@pytest.mark.parametrize("ignored", [False, True])
@pytest.mark.parametrize(
    ("name", "who"),
    [
        ("patient_id", names(UNEVEN)), ("PatientID", UNEVEN), ("device", names(FEW)), ("id", EVEN),
        ("Subject", FEW), ("state_id", EVEN), ("customer no", UNEVEN),
        ("family", np.where(UNEVEN == 136, "136A", UNEVEN.astype(str))),
    ],
    ids=range(8),
)  # fmt: skip
def test_an_id_that_recurs_is_the_group_whatever_the_targets(name, who, ignored):
    columns = noise(RANDOM, len(who)) | {name: RANDOM.permutation(who)}
    dataset, scheme = read(columns, ignore=(name,) * ignored)
    assert scheme == Scheme(group=name)
    assert [(g.setting, g.value) for g in dataset.guesses] == [("dataset.group", name)]
    assert len(set(zip(columns[name], with_scheme(dataset, scheme).groups, strict=True))) == len(
        set(who)
    )


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("StoreID", EVEN % 5), ("zip_code", EVEN), ("product_type_id", EVEN),
        ("lecturer_code", EVEN), ("family", RANDOM.geometric(0.3, 720)), ("ID", np.arange(720)),
        ("subject", np.array(list("abcdefghijkl"))[EVEN % 12]),
    ],
    ids=range(7),
)  # fmt: skip
def test_categories_sizes_and_unique_ids_are_no_groups(name, values):
    assert read(noise(RANDOM, 720) | {name: values})[1] == Scheme()


@pytest.mark.parametrize("spell", [names, np.asarray])
def test_groups_that_only_the_numbers_suggest_draw_a_warning(spell):
    dataset, scheme = read(panel(RANDOM, EVEN) | {"k": spell(EVEN)})
    assert scheme == Scheme()
    assert "dataset.group=k" in str(dataset.warnings)
    for y in (EVEN * 2.0, np.sin(EVEN / 9), RANDOM.normal(size=720)):
        assert not read(noise(RANDOM, 720) | {"k": EVEN, "y": y})[0].warnings


def test_rows_without_an_id_stand_alone():
    columns = panel(RANDOM, EVEN) | {"patient": np.where(EVEN < 10, "", names(EVEN))}
    assert len(set(with_scheme(*read(columns)).groups[:60])) == 60


def walks(random, stores, days):
    y = random.normal(size=(stores, days)).cumsum(1) + random.normal(0, 30, (stores, 1))
    store, day = np.divmod(np.arange(stores * days), days)
    return {"store": names(store), "date": dates(day), "y": y.ravel()}


@pytest.mark.parametrize(("stores", "days"), [(1, 300), (5, 200), (60, 25)])
@pytest.mark.parametrize("name", ["date", "sold"])
@pytest.mark.parametrize("order", ["as made", "reversed", "shuffled", "thinned"])
def test_series_are_held_out_by_time(stores, days, name, order):
    for random in map(np.random.default_rng, SEEDS[:4]):
        columns, rows = walks(random, stores, days), random.permutation(stores * days)
        columns[name] = columns.pop("date")
        chosen = {"as made": np.sort(rows), "reversed": np.sort(rows)[::-1], "shuffled": rows}
        rows = chosen.get(order, rows[: len(rows) // 2])
        holdout = found(columns, rows=rows)
        assert holdout.scheme == Scheme(clock=[name])
        assert (np.diff(columns[name][rows][np.argsort(holdout.times)]).astype(int) >= 0).all()


STEP, SHUFFLED = np.arange(600), RANDOM.permutation(600)
CLOCKS = {
    "unix times": ({"timestamp": 1.7e9 + 60 * STEP[SHUFFLED]}, ["timestamp"]),
    "a counter of weeks": ({"week": STEP + 1}, ["week"]),
    "shuffled days": ({"day": STEP[SHUFFLED]}, ["day"]),
    "t": ({"t": STEP}, ["t"]),
    "quarters": ({"period": [f"{1870 + n // 4} Q{n % 4 + 1}" for n in STEP]}, ["period"]),
    "weeks": ({"Week": [f"{1990 + n // 50}-W{n % 50 + 1:02}" for n in STEP]}, ["Week"]),
    "months": ({"Month": [f"{1700 + n // 2} {['Jan', 'Jul'][n % 2]}" for n in STEP]}, ["Month"]),
    "a calendar": ({"Month": SHUFFLED % 12 + 1, "Year": 1970 + SHUFFLED // 12}, ["Year", "Month"]),
    "a panel of three years": ({"state": SHUFFLED // 3, "year": 63 + SHUFFLED % 3}, ["year"]),
    "sorted surveys": ({"year": 1990 + STEP // 50}, ["year"]),
    "a date of birth": ({"birth_date": dates(STEP)}, []),
    "a date of joining": ({"joined": dates(STEP)}, []),
    "a year of making": ({"year": RANDOM.integers(1950, 2020, 600)}, []),
    "a time that was measured": ({"time": RANDOM.gamma(5, 500, 600).round()}, []),
    "the same, sorted": ({"time": np.sort(RANDOM.gamma(5, 500, 600).round())}, []),
    "a day of the month": ({"day": RANDOM.integers(1, 32, 600)}, []),
    "a month of the year": ({"month": STEP % 12 + 1}, []),
}


@pytest.mark.slow
@pytest.mark.parametrize(("columns", "clock"), CLOCKS.values(), ids=CLOCKS)
def test_a_date_a_year_or_a_period_that_counts_up_is_the_time_column(columns, clock):
    dataset, scheme = read(columns | noise(RANDOM, 600))
    assert scheme == Scheme(clock=clock)
    assert set(columns) <= set(dataset.rows.features)


def test_a_years_months_break_its_ties():
    holdout = with_scheme(*read(CLOCKS["a calendar"][0]))
    assert list(np.argsort(holdout.times)) == list(np.argsort(SHUFFLED))


def test_an_id_wins_over_a_date_unless_both_are_typed():
    columns = walks(np.random.default_rng(0), 40, 30)
    columns["sensor"] = columns.pop("store")
    assert read(columns)[1] == read(dict(reversed(columns.items())))[1] == Scheme(group="sensor")
    assert read(columns, split="random")[1] == Scheme()
    both = read(columns, split="group", group="sensor", order_by="date")[1]
    assert str(both) == 'by "sensor" and in order of "date"'


def test_the_copies_in_a_large_table_are_judged_by_a_sample():
    copied = found(panel(RANDOM, np.arange(100_000)), rows=np.r_[:100_000, :20_000])
    assert len(np.unique(copied.groups)) == 100_000


def test_typed_splits_are_obeyed():
    table(g=names(EVEN), t=EVEN % 7, x=EVEN / 3, y=EVEN * 0.5)
    both = DatasetConfig(split="group", group="g", order_by="t")
    holdout = holdout_of(load_table("t.csv", "dataset.group=g", "dataset.order_by=t"), both)
    assert (len(set(holdout.groups)), list(holdout.times)) == (120, list(EVEN % 7))
    holdout = holdout_of(load_table("t.csv"), DatasetConfig(split="ordered"))
    assert (holdout.groups, list(holdout.times)) == (None, list(range(720)))


@pytest.mark.parametrize("stores", [1, 4])
def test_the_end_of_a_file_that_is_newest_first_is_not_held_out(stores):
    columns, ordered = walks(np.random.default_rng(0), stores, 50), DatasetConfig(split="ordered")
    guess_scheme(in_memory_dataset(columns), ordered)
    with pytest.raises(UsageError, match=r"dataset\.order_by=date"):
        guess_scheme(in_memory_dataset(columns, rows=slice(None, None, -1)), ordered)
