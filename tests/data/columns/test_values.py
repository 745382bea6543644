"""The value of each cell, in training and in later files."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from helpers.table_reading import plain, trained

from mlpx.errors import UsageError

AMOUNTS = [round(1.5 + n * 1.75, 2) for n in range(24)]
WAITS = [timedelta(days=3, seconds=61_422), timedelta(seconds=5.25), timedelta(hours=-1), None]
WAIT_TEXTS = {
    "pandas": ["3 days 17:03:42", "0 days 00:00:05.250000", "-1 days +23:00:00", "NaT"],
    "python": ["3 days, 17:03:42", "0:00:05.250000", "-1 day, 23:00:00", None],
    "xlsx": ["89:03:42", "0:00:05.25", "-1:00:00", None],
    "iso": ["P3DT17H3M42S", "PT5.25S", "-PT1H", None],
    "words": ["3d 17h 3m 42s", "5s 250ms", "-1 hour", None],
}


def seconds(*moments):
    return [
        m and (datetime.fromisoformat(m) - datetime(1970, 1, 1)).total_seconds() for m in moments
    ]


@pytest.mark.parametrize("form", WAIT_TEXTS)
def test_durations_are_the_same_from_every_format(form):
    text, typed = trained(WAIT_TEXTS[form]), trained(WAITS, path="t.parquet")
    assert text.column.type == typed.column.type == "duration"
    assert text.values == typed.values == [320_622, 5.25, -3600, None]
    assert text.reads(WAITS) == typed.reads(WAIT_TEXTS[form]) == typed.values


@pytest.mark.parametrize(
    ("cells", "kind", "first"),
    [
        (["09:30:00", "17:00:00", "24:00:00"], "date", 34_200),
        (["9:30", "14:15"], "date", 34_200),
        (["0:04:10", "0:12:00"], "duration", 250),
        (["59:30", "1:02:03"], "duration", 3570),
        (["45 min", "2 hours"], "duration", 2700),
        (["5 m", "7 m", "12 m"], "numeric", 5),
        (["2D", "3D"], "categorical", "2D"),
        (["70:30", "50:50"], "categorical", "70:30"),
    ],
)
def test_what_looks_like_a_duration(cells, kind, first):
    read = trained(cells)
    assert (read.column.type, read.values[0]) == (kind, first)


def test_a_duration_can_be_asked_for_and_needs_a_unit():
    read = trained(["09:30", "14:15"], duration=("c",))
    assert (read.column.type, read.values) == ("duration", [34_200, 51_300])
    with pytest.raises(UsageError, match="is not a duration"):
        read.reads([30])


@pytest.mark.parametrize(
    "placeholder",
    ["9999-12-31", "12/31/9999", "31-DEC-9999 23:59:59", "1753-01-01", "0001-01-01T00:00:00"],
)
def test_a_placeholder_date_is_missing(placeholder):
    read = trained(["2024-01-31", "1801-05-06", *[placeholder] * 6])
    assert read.values == seconds("2024-01-31", "1801-05-06", *[None] * 6)
    assert "counts as missing in 6 rows" in read.messages
    assert "missing" in [number.part for number in read.encoder.numbers]
    assert read.reads([date.max, date.min, date(1753, 1, 1)]) == [None] * 3


def test_the_first_day_of_1900_is_missing_only_where_it_stands_apart():
    assert trained(["2024-01-31", "2020-02-03", *["1900-01-01"] * 3]).column.possible_codes
    assert not trained(["1924-01-31", "1903-02-03", *["1900-01-01"] * 3]).column.possible_codes
    assert trained([20240131, 99991231, 20230101]).values[1] is None


def test_zone_names_get_their_offsets():
    cells = ["2024-01-31 09:00 EST", "2024-01-31 3:00 PM CET", "Wed Jan 31 08:00:00 CST 2024"]
    read = trained([*cells, None])
    assert read.values[:3] == read.reads(cells[2:] * 3) == seconds("2024-01-31 14:00") * 3
    for zone in ("CST", "IST"):
        with pytest.raises(UsageError, match=r"line 2.*several countries"):
            trained([f"2024-01-31 09:00 {zone}", "2024-02-01 09:00 UTC"])


@pytest.mark.parametrize(
    "years",
    [
        [1965, 1987, 2001],
        [1965, 2019, 2020],
        [1948, 1955, 1965],
        list(range(1929, 2000)),
        [1999, *range(2010, date.today().year + 8)],
    ],
)
def test_two_digit_years_are_in_the_past_unless_they_run_on_from_today(years):
    cells = [f"25/02/{year % 100:02}" for year in years]
    read = trained(cells, date_order="dmy")
    assert read.values == seconds(*(f"{year}-02-25" for year in years))
    assert read.reads(cells[:1]) == read.values[:1]


def test_accounting_numbers():
    cells = [" $(5,101.29)", " $-   ", "$   899.91 ", "($72.10)", "$ - ", "-$3.00", "USD 4.50"]
    assert trained(cells).values == [-5101.29, 0, 899.91, -72.1, 0, -3, 4.5]
    assert trained(["(5.25)", "-", "8.50"]).values == [-5.25, 0, 8.5]
    assert trained(["-5.25", "-", "8.50"]).values == [-5.25, None, 8.5]


@pytest.mark.parametrize("unit", [" kmpl", "kg", " km/h", " °C", " m2", " L/100km", " sq ft", "K"])
def test_a_unit_that_the_cells_share_is_dropped(unit):
    read = trained([f"{amount}{unit}" for amount in AMOUNTS])
    assert read.values == AMOUNTS
    assert f'numbers in "{unit.strip()}": c' in read.messages
    assert read.reads([f"7.5{unit.lower()}", "8"]) == [7.5, 8]
    with pytest.raises(UsageError, match='"7 mph" in "c" is not a number'):
        read.reads(["7 mph"])


@pytest.mark.parametrize(
    "cells",
    [
        ["<=50K", ">50K"],
        ["<18", "18-65", ">65"],
        ["<1", "1", "2", ">2"],
        ["1st", "2nd", "3rd", *(f"{n}th" for n in range(4, 21))],
        ["12A", "14A", "15A"],
        [f"{n}.5 {'kg' if n % 2 else 'lb'}" for n in range(40)],
    ],
)
def test_labels_with_digits_stay_labels(cells):
    assert trained(cells * 3).values == cells * 3


def test_a_value_beyond_a_limit_is_the_limit_and_is_counted():
    read = trained(["<0.5", "> 90", *map(str, AMOUNTS)])
    assert read.values == [0.5, 90, *AMOUNTS]
    assert "read as that limit in 2 rows" in read.messages


def test_two_currencies_are_refused_by_name():
    with pytest.raises(UsageError, match=r"is in \$, and the column has amounts in ¥"):
        trained(["$1.50", "¥300"])
    dollars = trained(["$1.50", "$3.00"])
    assert dollars.reads(["2", "USD 4"]) == [2, 4]
    with pytest.raises(UsageError, match=r"is in €, and the column has amounts in \$"):
        dollars.reads(["€2"])


def test_percentages_are_never_put_on_another_scale():
    points, fractions, percentages = (
        trained([30, 45]),
        trained([0.3, 0.45]),
        trained(["30%", "45%"]),
    )
    with pytest.raises(UsageError, match='"30%" in "c" is in %'):
        points.reads(["30%"])
    for cells in (["30"], [30]):
        with pytest.raises(UsageError, match="has no percent sign"):
            percentages.reads(cells)
    with pytest.raises(UsageError, match=r"line 3.*has no percent sign"):
        trained(["30%", "45"])
    assert percentages.reads([0.3]) == fractions.reads(["30%"]) == [0.3]
    assert "hundredths" in str(fractions.later(c=["30%"])[1])


@pytest.mark.parametrize(
    ("cells", "keys"),
    [
        (["north", "north", "North", "NORTH", "south"], ["north", "south"]),
        (["M", "M", "m", "F", "F", "f"], ["F", "M"]),
        (["NY", "NY", "ny", "CA", "CA", "ca"], ["CA", "NY"]),
        (["Straße", "Straße", "STRASSE", "\uff30latz", "Platz", "Platz"], ["Platz", "Straße"]),
        (["A"] * 20 + ["a", "B"], ["A", "B"]),
        (["a", "A", "b", "B"], None),
        (["AA", "Aa", "aa"], None),
        (["x7Kq", "X7kQ", "aB3d", "zzZ9"], None),
    ],
)
def test_letter_case_matters_only_in_codes(cells, keys):
    read = trained(cells * 3)
    assert sorted(set(read.values)) == (keys or sorted(cells))
    assert ("merged with a spelling" in read.messages) == bool(keys)


def test_later_spellings_match_when_nothing_else_could_be_meant():
    regions, truths = trained(["north", "south"] * 3), trained(["True", "False"] * 3)
    assert regions.inputs(["North", "SOUTH", "east", "1"]).ravel().tolist() == [1, 2, 0, 0]
    assert truths.inputs(["1", "0", "1.0", "TRUE", "no", "2"]).ravel().tolist() == [
        2,
        1,
        2,
        2,
        1,
        0,
    ]
    assert trained([0, 1, 1]).reads(["True", "false"]) == [1, 0]
    assert trained(["aB", "Ab", "cD"] * 3).inputs(["cD", "cd"]).ravel().tolist() == [3, 0]
    with pytest.raises(UsageError, match="is not a number"):
        trained([0, 1, 2]).reads(["True"])


def test_labels_match_those_of_training():
    read = trained({"c": [1, 2, 3, 4, 5], "y": ["Yes", "Yes", "yes", "No", "No"]})
    assert read.target == ["Yes", "Yes", "Yes", "No", "No"]
    rows, _ = read.later(c=[1, 2, 3], y=["YES", "0", "maybe"])
    assert plain(rows.targets[0]) == ["Yes", "No", "maybe"]


@pytest.mark.parametrize(
    ("blank", "label", "read_as"),
    [("NA", "NA", None), ("nan", "nan", None), ("", "NA", "NA"), ("None", "None", "None")],
)
def test_na_is_no_label_where_the_numbers_show_that_it_means_missing(blank, label, read_as):
    read = trained({"c": ["1.5", blank, "2"], "y": ["EU", "AS", label]})
    assert read.target == ["EU", "AS", read_as]
    assert plain(read.later(c=[1, 2], y=["EU", label])[0].targets[0]) == ["EU", read_as]


@pytest.mark.parametrize(
    ("labels", "kind", "path"),
    [
        (["1.1", "1.10", "1.2"], "labels", "t.csv"),
        (["1.1", "1.10"], "auto", "t.csv"),
        ([str(2**62 + n) for n in range(3)], "auto", "t.csv"),
        ([2**62 + n for n in range(3)], "auto", "t.parquet"),
    ],
)
def test_labels_that_are_one_number_stay_apart(labels, kind, path):
    y = pl.Series([*labels * 4, None])
    assert trained({"c": np.arange(len(y)) / 2, "y": y}, kind, path).target == y.cast(str).to_list()


def test_amounts_are_one_however_they_are_spelt():
    columns = {"c": AMOUNTS[:4], "y": ["1.5", "1.50", "2.5", "3"]}
    assert trained(columns).target == trained(columns, "numbers").target == [1.5, 1.5, 2.5, 3]
    assert "task=multiclass" in trained(columns).messages
    assert trained({"c": AMOUNTS[:3], "y": ["1", "1.0", "2"]}, "labels").target == [1, 1, 2]


def test_a_whole_number_has_a_trailing_minus_only_beside_decimals_that_do():
    assert trained(["1.5-", "2-", "3.25", "4"] * 5).values[:4] == [-1.5, -2, 3.25, 4]
    assert trained(["1-", "2-", "2", "3"] * 5).column.type == "categorical"


def test_a_spreadsheet_s_day_number_among_dates_is_named():
    with pytest.raises(UsageError, match="format the column as dates"):
        trained(["2024-01-31", "2024-02-15"] * 5).reads(["45241"])


def test_text_in_a_typed_file_is_ambiguous_beside_decimal_commas():
    columns = {"c": ["2.463", "703"] * 5, "d": ["1.565,09", "12,5"] * 5}
    with pytest.raises(UsageError, match="decimal mark or a thousands mark"):
        trained(columns, path="t.parquet")
    assert trained(columns, path="t.parquet", decimal=",").values[:2] == [2463, 703]
