"""A table reads the same in every format and dialect, or the error says why not."""

import csv
import gzip
import io
import unicodedata
from datetime import date, datetime, time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from helpers.commands import load_table, refused
from hypothesis import given
from hypothesis import strategies as st
from xlsxwriter import Workbook

from mlpx.config.schema import DatasetConfig
from mlpx.data.load import load_dataset
from mlpx.data.rows import Coded
from mlpx.errors import UsageError
from mlpx.tables import text

EPOCH = date(1970, 1, 1)
NAMES = ["größe", "word", "day", "y"]
WORDS = st.sampled_from(
    ["a", "b c", "Köln", "x,y", "p;q", 'say "hi"', "two\nlines", "NA", "=1+1", None]
)
NUMBERS = st.none() | st.integers(-(10**9), 10**9).map(lambda n: n / 1000)
DAYS = st.none() | st.dates(date(1990, 1, 1), date(2040, 1, 1))
# The first rows settle the decimal mark and the date order, and keep each column of use.
FIRST = [(0.5, "a", date(2024, 1, 31), 1), (1234.25, "b c", date(2023, 12, 25), 0)] * 3
ROWS = st.lists(st.tuples(NUMBERS, WORDS, DAYS, st.integers(0, 1)), max_size=8).map(
    lambda rows: FIRST + rows
)


def contents(loaded):
    def cells(values):
        if isinstance(values, Coded):
            return [values.keys[code] if code >= 0 else None for code in values.codes]
        return [None if np.isnan(value) else value for value in values]

    return [cells(values) for values in (*loaded.rows.features.values(), *loaded.rows.targets)]


def read(name, **settings):
    return contents(load_dataset(DatasetConfig(path=name, **{"target": "Y"} | settings), "auto"))


def expected(rows):
    numbers, words, days, labels = map(list, zip(*rows, strict=True))
    return [numbers, words, [day and (day - EPOCH).days * 86_400 for day in days], labels]


@pytest.mark.slow
@given(
    rows=ROWS,
    separator=st.sampled_from(",;\t|"),
    marks=st.sampled_from(
        [(".", ""), (".", ","), (",", ""), (",", "."), (",", "\xa0"), (".", "'")]
    ),
    dates=st.sampled_from(
        ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y/%m/%d"]
    ),
    line_end=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    quirks=st.sets(
        st.sampled_from(["bom", "title", "blank", "trailing", "spaces", "nfd", "gzip", "no header"])
    ),
)
def test_every_dialect_reads_the_same(rows, separator, marks, dates, line_end, quoting, quirks):
    def spelt(number, word, day, label):
        digits = "" if number is None else f"{number:,}".translate({46: marks[0], 44: marks[1]})
        return [digits, word or "", day.strftime(dates) if day else "", str(label)]

    lines = [NAMES] * ("no header" not in quirks) + [spelt(*row) for row in rows]
    lines = [
        [f" {cell} " if "spaces" in quirks else cell for cell in line]
        + [""] * 2 * ("trailing" in quirks)
        for line in lines
    ]
    lines = (
        [["Report, 2024"], []] * ("title" in quirks)
        + lines[:3]
        + [[], [""] * 4] * ("blank" in quirks)
        + lines[3:]
    )
    file = io.StringIO()
    csv.writer(file, delimiter=separator, quoting=quoting, lineterminator="\n").writerows(lines)
    content = unicodedata.normalize(
        "NFD" if "nfd" in quirks else "NFC", file.getvalue().replace("\n", line_end)
    )
    packed = content.encode("utf-8-sig" if "bom" in quirks else "utf-8")
    name = "t.csv.gz" if "gzip" in quirks else "t.csv"
    Path(name).write_bytes(gzip.compress(packed) if "gzip" in quirks else packed)
    assert read(name, target="4" if "no header" in quirks else "Y") == expected(rows)


@pytest.mark.slow
@given(rows=ROWS, ending=st.sampled_from(["parquet", "jsonl", "xlsx"]))
def test_every_format_reads_the_same(rows, ending):
    frame, name = pl.DataFrame(rows, NAMES, orient="row"), f"t.{ending}"
    {"parquet": frame.write_parquet, "jsonl": frame.write_ndjson, "xlsx": frame.write_excel}[
        ending
    ](name)
    assert read(name) == expected(rows)


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["csv", "jsonl", "xlsx"])
def test_a_type_comes_from_the_whole_column(ending, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 5000)
    late = {
        "whole": [3.0, 4.0] * 1500 + [1.5e-20],
        "blank": [None] * 3000 + ["late"],
        "y": [0, 1] * 1500 + [0],
    }
    frame = pl.DataFrame(late)
    {"csv": frame.write_csv, "jsonl": frame.write_ndjson, "xlsx": frame.write_excel}[ending](
        f"t.{ending}"
    )
    assert read(f"t.{ending}") == list(late.values())


def lines(*changed):
    rows = [f"{n * 1.5},w{n % 3},{n % 2}" for n in range(30)]
    for line, row in changed:
        rows[line - 2] = row
    Path("t.csv").write_text("\n".join(["x,word,y", *rows]) + "\n")
    return "inspect", "dataset.path=t.csv", "dataset.target=y"


@pytest.mark.slow
@pytest.mark.parametrize("block", [40, 10**6])
@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ([(9, "1,w")], "line 9 has 2 fields"),
        ([(9, "1,w,w,0")], "line 9 has 4 fields"),
        ([(9, "1,w,0,"), (12, "1,w")], "line 9 has 4 fields"),
        ([(9, "1,w"), (31, "1,w,w,0")], "line 9 has 2 fields"),
        ([(9, "1,w"), (31, "1,w,0,")], "line 9 has 2 fields"),
        ([(9, "1,w,0,")], "line 9 has 4 fields"),
        ([(9, '1,"w,0')], "line 9 has a quote"),
        ([(31, '1,w,"0')], "line 31 has a quote"),
        ([(9, '1,"w,0'), (14, '2,w",1')], "line 9 has a quote"),
        ([(5, '1,"two\nlines",0'), (9, "twelve,w,0")], 'line 10: "twelve" in "x" is not a number'),
        ([(9, '"2,5",w,0')], 'line 9: "2,5" in "x" does not fit'),
    ],
)
def test_a_broken_row_is_named_by_its_line(changed, message, block, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block)
    assert message in refused(*lines(*changed))


def test_a_quote_inside_a_cell_is_text():
    lines((3, '1,5" pipe,0'), (8, '2,7" pipe,1'))
    words = read("t.csv")[1]
    assert (len(words), words[1], words[6]) == (30, '5" pipe', '7" pipe')


@pytest.mark.parametrize(
    ("content", "message", "settings", "first"),
    [
        (
            "x,y\n01/02/2024,a\n03/04/2024,b\n",
            "dataset.date_order=dmy",
            {"date_order": "dmy"},
            1706745600,
        ),
        (
            "x,y\n24-01-15,a\n24-02-20,b\n",
            "dataset.date_order=ymd",
            {"date_order": "ymd"},
            1705276800,
        ),
        ('x,y\n"1,234",a\n"2,500",b\n', "dataset.decimal=,", {"decimal": "."}, 1234),
        ("x;y\n1.234;a\n2.500;b\n", "dataset.decimal=,", {"decimal": ","}, 1234),
        ("x,y\n1,né\n2,b\n", "dataset.encoding=cp1252", {"encoding": "cp1252"}, 1),
    ],
)
def test_an_ambiguity_names_the_setting_that_settles_it(content, message, settings, first):
    Path("t.csv").write_text(content, "cp1252")
    with pytest.raises(UsageError, match=message):
        read("t.csv")
    assert read("t.csv", **settings)[0][0] == first


def test_another_column_settles_the_decimal_mark():
    Path("t.csv").write_text("a;b;y\n1.234;0,5;u\n2.500;1,5;v\n")
    assert read("t.csv")[:2] == [[1234, 2500], [0.5, 1.5]]


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        ("2024-03-01T14:30:15Z", "2024-03-01 14:30:15"),
        ("2024-03-01 16:30:15.5+02:00", "2024-03-01 14:30:15.5"),
        ("3/25/24 2:30 PM", "2024-03-25 14:30"),
        ("Fri, 1st March 2024 12:05 am", "2024-03-01 00:05"),
        ("01-Mar-24", "2024-03-01"),
        ("2024-03", "2024-03-01"),
        ("3/2024", "2024-03-01"),
        ("01Mar2024", "2024-03-01"),
        ("Fri Mar 1 10:00:00 2024", "2024-03-01 10:00"),
        ("18:00:00", "1970-01-01 18:00"),
    ],
)
def test_spellings_of_dates(cell, moment):
    Path("t.csv").write_text(f"x;y\n{cell};a\n;b\n")
    assert (
        read("t.csv")[0][0]
        == (datetime.fromisoformat(moment) - datetime(1970, 1, 1)).total_seconds()
    )


def test_spellings_of_numbers():
    cells = {
        "$1,200.50": 1200.5,
        "(3.5)": -3.5,
        "12.5%": 0.125,
        "−2": -2,
        "1,00,000": 1e5,
        "１２": 12,
        "1E3": 1000,
    }
    Path("t.csv").write_text("x\ty\n" + "".join(f"{cell}\ta\n" for cell in cells))
    assert read("t.csv")[0] == list(cells.values())


@pytest.mark.parametrize(
    ("content", "target", "names"),
    [
        ("0,1,2\n5,7,1\n6,9,0\n", "2", ["0", "1", "2"]),
        ("5,3,1\n6,9,0\n7,1,1\n", "3", ["column_1", "column_2", "column_3"]),
        ("land,2023,2024\na,1,2\nb,3,4\n", "2024", ["land", "2023", "2024"]),
        ("a,u\nb,v\na,v\n", "2", ["column_1", "column_2"]),
        ("Source:,Lab,\n,,\nT,t,y\n1,2,a\n3,4,b\n", "y", ["T", "t", "y"]),
    ],
)
def test_the_header_is_found(content, target, names):
    Path("t.csv").write_text(content)
    assert load_table("t.csv", target=target).schema.names == names


def test_a_sheet_is_chosen_and_its_title_and_totals_are_left_out():
    with Workbook("t.xlsx") as book:
        book.add_worksheet("Notes").write(0, 0, "nothing")
        sheet = book.add_worksheet("Data")
        rows = [
            ["Sales"],
            [],
            ["code", "x", "y"],
            ["007", 1.5, 1],
            ["7", "#DIV/0!", 2],
            ["7", 2, 4],
            ["Total", 3.5, 7],
        ]
        for number, row in enumerate(rows):
            sheet.write_row(number + 1, 1, row)
    assert read("t.xlsx", sheet="Data") == [["007", "7", "7"], [1.5, None, 2], [1, 2, 4]]
    assert load_table("t.xlsx", "dataset.sheet=2").schema.extents["train"].left_out == [8]
    assert '"Data"' in refused("inspect", "dataset.path=t.xlsx", "dataset.sheet=Dta")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.csv", "", "is empty"),
        ("t.csv", "x,y\n", "no rows"),
        ("t.csv", "x,x,y\n1,2,3\n", 'more than one column named "x"'),
        ("t.csv", "x,Why\n1,2\n", "Its columns: x, Why"),
        ("t.csv", "," * 30_000 + "y\n", "20,000 columns"),
        ("t.jsonl", '{"y": 1}\n\n{"y": \n', "line 3"),
        ("t.parquet", "x,y", "cannot read t.parquet"),
        ("t.xlsx", "x,y", "cannot read t.xlsx"),
        ("t.csv.gz", "x,y", "cannot read t.csv.gz"),
        ("t.json", "[]", "Save the table as"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_refused(name, content, message):
    Path(name).write_text(content)
    assert message in refused("inspect", f"dataset.path={name}", "dataset.target=y")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x\ty\n703\ta\n1.084\tb\n", "dataset.decimal"),
        ('x,z,y\n1.084,"1,2",a\n2.500,"3,4",b\n', "dataset.decimal"),
        ("x,y\n24/01/31,a\n24/02/15,b\n", "dataset.date_order=ymd"),
        ("x,y\n" + "1,1\n2,2\n3,3\n" * 9 + "4,pending\n", 'line 29: "pending"'),
    ],
)
def test_what_could_be_misread_is_refused(content, message):
    Path("t.csv").write_text(content)
    assert message in refused("inspect", "dataset.path=t.csv", "dataset.target=y")


def test_text_columns_say_nothing_of_the_decimal_mark():
    Path("t.csv").write_text('x,days,y\n4.217,none,1\n1.362,"1,2",2\n3.125,none,3\n2.000,some,3\n')
    assert read("t.csv")[0] == [4.217, 1.362, 3.125, 2]


def test_a_cell_of_several_lines_may_hold_separators():
    lines((5, '1,"Nice, room\nClean, quiet, cheap",0'), (9, '2,"5 High St\nLeeds, UK",1'))
    assert read("t.csv")[1][3] == "Nice, room\nClean, quiet, cheap"


def test_a_sparse_first_row_is_no_title():
    Path("t.csv").write_text(",,,1\n1,2,p,0\n3,4,q,1\n5,4,q,1\n")
    assert read("t.csv", target="4")[-1] == [1, 0, 1, 1]


def test_times_and_hidden_sheets_in_xlsx():
    with Workbook("t.xlsx") as book:
        hidden, sheet = book.add_worksheet(), book.add_worksheet()
        sheet.activate()
        hidden.hide()
        sheet.write_row(0, 0, ["t", "y"])
        sheet.write_column(1, 0, [time(13, 30), time(6)], book.add_format({"num_format": "hh:mm"}))
        sheet.write_column(1, 1, [1, 2])
    assert read("t.xlsx")[0] == [13.5 * 3600, 6 * 3600]
