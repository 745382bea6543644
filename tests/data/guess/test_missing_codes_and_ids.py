"""Numbers that stand for "missing" or name a thing, and the innocent ones that resemble them."""

import numpy as np
import pytest
from helpers.commands import config, refused
from helpers.table_reading import trained

from mlpx.config.hydra.overrides import parse_axis, spell
from mlpx.errors import UsageError

ROWS = 1000
DRAW = np.random.default_rng(0)
NORMAL, AGES = DRAW.normal(20, 4, ROWS).round(2), DRAW.integers(18, 91, ROWS)
LONG_TAIL, STARS = DRAW.lognormal(8, 1.2, ROWS).round(), DRAW.integers(1, 6, ROWS)


def among(values, *others, rows=30):
    values = np.array(values, float)
    values[:rows] = np.resize(others, rows)
    return values


@pytest.mark.slow
@pytest.mark.parametrize(
    ("values", "missing_codes"),
    [
        (NORMAL, [-999.9]),
        (NORMAL, [9998, 9999]),
        (NORMAL, [-9999, 9999]),
        (NORMAL - 20, [-200]),
        (NORMAL - 20, [-99, -88, -77]),
        (NORMAL, [1e20]),
        (AGES, [999]),
        (AGES, [-1]),
        (STARS, [98, 99]),
        (LONG_TAIL, [-9]),
        (LONG_TAIL / 4 - 50, [-9999]),
        (LONG_TAIL, [99_999_999]),
    ],
)
def test_a_code_gets_a_flag_in_a_feature_and_is_never_a_number_in_a_target(values, missing_codes):
    coded = among(values, *missing_codes)
    read = trained({"c": coded, "y": NORMAL[::-1]})
    assert (read.values, read.column.possible_codes) == (list(coded), tuple(missing_codes))
    assert "dataset.find_markers=false" in read.guessed["dataset.find_markers"]
    columns, missing = {"c": NORMAL[::-1], "y": coded}, [None] * 30 + list(values[30:])
    assert trained(columns, find_markers=True).target == missing
    assert trained(columns, find_markers=False).target == list(coded)
    if missing_codes in ([-999.9], [-9]):
        assert trained(columns).target == missing
    else:
        with pytest.raises(UsageError, match=r"(?s)find_markers=true.*find_markers=false"):
            trained(columns)


@pytest.mark.slow
@pytest.mark.parametrize("role", ["c", "y"])
@pytest.mark.parametrize(
    "values",
    [
        among(NORMAL + 500, 0, rows=600),
        among(LONG_TAIL, 0, rows=900),
        np.minimum(NORMAL / 5, 5),
        np.minimum(LONG_TAIL, 9999),
        among(np.minimum(LONG_TAIL, 40_000), 99_999),
        among(AGES, 99),
        among(AGES, 500),
        DRAW.choice([9, 19, 29, 49, 999], ROWS),
        DRAW.choice([10, 20, 50, 1000], ROWS),
        DRAW.choice([-1, 0, 1, 2, 3], ROWS),
        DRAW.choice([0, 999], ROWS),
        DRAW.integers(-1, 30, ROWS),
        DRAW.integers(-10, 30, ROWS),
        DRAW.integers(0, 1000, ROWS),
        among(NORMAL, 9999, rows=1),
    ],
    ids=range(15),
)
def test_an_innocent_value_stays(values, role):
    read = trained({"c": NORMAL[::-1], "y": NORMAL[::-1]} | {role: values})
    assert (read.values if role == "c" else read.target) == list(values)
    assert not read.messages


def test_a_round_negative_target_is_missing_only_if_a_feature_has_the_same_code():
    y = among(LONG_TAIL, -200)
    with pytest.raises(UsageError, match='-200 in "y"'):
        trained({"c": NORMAL, "y": y})
    assert trained({"c": among(NORMAL, -200)[::-1], "y": y}).target[:30] == [None] * 30


def test_a_code_is_for_its_column_alone_and_its_flag_is_not_that_of_the_blanks():
    columns = {"c": among(AGES, 999, np.nan), "price": among(AGES * 20, 999)}
    read = trained(columns)
    inputs = [(n.column, n.part) for n in read.encoder.numbers]
    assert inputs == [("c", "value"), ("price", "value"), ("c", "missing"), ("c", "flag 0")]
    rows = read.later(c=[999, None], price=[999, 999])[0]
    code, blank = read.encoder.encode(rows, np.arange(2))[0].tolist()
    assert (code[0], code[2:], blank[2:]) == (blank[0], [0, 1], [1, 0])
    assert not trained(columns, find_markers=False).column.possible_codes


def test_missing_values_can_be_listed_by_column():
    columns = {"Age": [40, 50, 60], "size": [40, 50, 60], "town": ["a", "Void", "b"]}
    read = trained(columns, missing={"age": ("50",), "3": ("void",)})
    assert [column.missing for column in read.dataset.schema.features] == [1, 0, 1]
    assert np.isnan(read.later(**columns)[0].features["Age"][1])
    settings = "dataset.path=t.csv", "dataset.target=y"
    assert 'Did you mean "Age"' in refused("inspect", *settings, "dataset.missing={agee:[1]}")
    assert "cannot read" in refused("inspect", *settings, "dataset.missing={age}")


def test_the_mapping_arrives_as_typed():
    typed = "dataset.missing={CO(GT):[-200, n/a],pm2.5: 1e3,'a,b:c':['x]',12:00],größe:[?]}"
    wanted = {
        "CO(GT)": ("-200", "n/a"),
        "pm2.5": ("1e3",),
        "a,b:c": ("x]", "12:00"),
        "größe": ("?",),
    }
    assert config("dataset.path=t.csv", typed).dataset.missing == wanted
    again = spell("dataset.missing", wanted).strip("'")
    assert config("dataset.path=t.csv", again).dataset.missing == wanted
    assert len(parse_axis("dataset.missing={a:[1],b:[2]},{a:[3,4]}", sweep=True).values) == 2


def kind_of(name, values, y, **settings):
    return trained({name: values, "x": NORMAL[: len(y)], "y": y}, **settings).column.type


SHOPS = DRAW.integers(1, 61, ROWS)
BY_SHOP = DRAW.normal(size=61)[SHOPS] + DRAW.normal(size=ROWS)
NOISE = DRAW.normal(size=ROWS)


@pytest.mark.parametrize(
    ("name", "values", "y", "kind"),
    [
        ("shop_code", SHOPS, NOISE, "categorical"),
        ("shopID", SHOPS, BY_SHOP, "categorical"),
        ("v1", SHOPS, BY_SHOP, "numeric"),
        ("v1", 10_000 + SHOPS**2, np.where(BY_SHOP > 0, "yes", "no"), "numeric"),
        ("v1", SHOPS + 2**60, NOISE, "categorical"),
        ("v1", SHOPS, NOISE, "numeric"),
        ("v1", SHOPS, np.sin(SHOPS / 4) + NOISE / 5, "numeric"),
        ("v1", SHOPS + 1960, BY_SHOP, "numeric"),
        ("v1", STARS, STARS % 2 + NOISE, "numeric"),
        ("v1", (count := DRAW.poisson(8, ROWS)), count % 2 + NOISE, "numeric"),
        ("age", SHOPS, BY_SHOP, "numeric"),
        ("lines_of_code", SHOPS, NOISE, "numeric"),
        ("schooling_code", SHOPS, SHOPS / 10 + NOISE, "categorical"),
    ],
    ids=range(13),
)
def test_whole_numbers_are_categories_if_their_name_or_length_says_codes(name, values, y, kind):
    assert kind_of(name, values, y) == kind


def test_copied_rows_make_no_codes_and_the_setting_overrules():
    copies = {"c": SHOPS[:250], "x": NORMAL[:250], "y": NOISE[:250]}
    assert trained({n: np.tile(v, 5) for n, v in copies.items()}).column.type == "numeric"
    assert kind_of("shop_code", SHOPS, BY_SHOP, numeric=("shop_code",)) == "numeric"
