"""Notes, extra header rows, merged cells, row names and alignment; and their look-alikes."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
from xlsxwriter import Workbook

from mlpx.config.schema import DatasetConfig
from mlpx.data.guess.rows import open_rows
from mlpx.data.read.table import Table
from mlpx.data.read.with_schema import left_out_warnings
from mlpx.data.store import Store
from mlpx.errors import UsageError
from mlpx.tables import text
from mlpx.tables.sheet import Expected

NAMES = ["town", "a", "b", "y"]
NUMBERS = np.random.default_rng(0).normal(50, 9, (24, 2)).round(2).tolist()
ROWS = [[["Oslo", "Rome"][n // 12], *map(str, NUMBERS[n]), "yn"[n % 2]] for n in range(24)]
HEADER, BODY = "town,a,b,y\n", "".join(",".join(row) + "\n" for row in ROWS)
TRAINING, PREDICTING = Expected(["y"]), Expected(NAMES, True)


def read(content=None, expected=TRAINING, name="t.csv", **settings):
    """The names, the rows and the warnings."""
    if content is not None:
        Path(name).write_text(content, "utf-8")
    sheet = open_rows(Path(name), DatasetConfig(**settings), expected)
    table = Table(sheet, Store())
    columns = map(table.column, range(len(sheet.names)))
    rows = [[cell or "" for cell in row] for row in zip(*columns, strict=True)]
    return sheet.names, rows, " ".join(warning.text for warning in left_out_warnings(sheet))


@pytest.mark.parametrize(
    "footer",
    [
        "Source: a survey",
        "\nConfidential,,,",
        "Page 1 of 1,,,",
        "(24 rows affected)",
        "Quelle: Amt für Statistik, 2024, S. 3, Tabelle 4, Spalte 2",
        "Printed:,2024-01-31,,",
        ",END,,",
        "Total,,,",
        "* provisional\n注：暂定\nAll rights reserved",
        "----------",
        "Notes\n1. Prices include tax, where it applies\nhttps://example.org",
        "Total,1200.5",
    ],
)
def test_a_footer_is_left_out_and_named(footer):
    names, rows, warnings = read(HEADER + BODY + footer + "\n")
    assert (names, rows) == (NAMES, ROWS)
    assert "note" in warnings
    assert ("27" if footer[0] == "\n" else "26") in warnings


@pytest.mark.parametrize(
    "last", ["Oslo,,,", "New York,,,", ",51.5,,", ",<0.5,,", ",,,y", "\nRome,,,", ",NA,,"]
)
def test_a_sparse_last_row_is_data(last):
    assert len(read(HEADER + BODY + last + "\n")[1]) == 25


def test_a_last_text_without_its_label_is_data():
    reviews = "".join(f"this is review number {n},{n % 2}\n" for n in range(9))
    assert len(read(f"text,y\n{reviews}and this one goes on and on for much longer,\n")[1]) == 10


def test_rows_whose_target_is_blank_are_not_notes():
    assert len(read("title,y\nHello,\nNews,\nSale,\nRe: the offer of last week,\n")[1]) == 4


@pytest.mark.parametrize("broken", ["Oslo,51.5", "New York,51.5,3", "Oslo,1,5,2,y", "Oslo", "Os"])
def test_a_broken_last_row_is_no_footer(broken):
    with pytest.raises(UsageError, match=r"line 26 has \d field"):
        read(HEADER + BODY + broken + "\n")


def test_a_note_among_the_rows_is_refused():
    with pytest.raises(UsageError, match="line 26 has 1 field"):
        read(HEADER + BODY + "Source: a survey\n" + BODY)


def test_comments_and_ruled_lines_may_stand_among_the_rows():
    assert read(f"{HEADER}{BODY}# restarted\n{BODY}-----\n{BODY}")[1] == ROWS * 3


@pytest.mark.parametrize("block", [300, 10**6])
def test_pages_repeat_their_header_and_its_units(block, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", block)
    page = f"\ufeff{HEADER},kg,cm,\n{BODY}Page 1 of 20\n"
    _, rows, warnings = read(page * 20)
    assert rows == ROWS * 20
    assert "left out as the header again: t.csv, lines 28, 29, 55" in warnings


def test_a_row_may_equal_the_header_where_the_names_are_values():
    assert len(read("a,y\n" + "a,n\nb,y\na,y\n" * 3)[1]) == 9


@pytest.mark.parametrize("expected", [TRAINING, PREDICTING, Expected(["4"])])
@pytest.mark.parametrize(
    "extra",
    [
        ",kg,cm,\n",
        "-,m/s,1/s,-\n",
        ",[%],,\n",
        ",-,-,\n",
        'Where?,How big?,How old?,Well?\n"{q1}",q2,q3,q4\n',
    ],
)
def test_rows_of_units_and_questions_are_left_out(extra, expected):
    names, rows, warnings = read(HEADER + extra + BODY, expected)
    assert (names, rows) == (NAMES, ROWS)
    assert "units" in warnings


def test_questions_above_answers_that_are_all_text():
    predictions = "never,agree\noften,disagree\n" * 9
    assert len(read(f"q,y\nHow often?,Do you agree?\n{predictions}")[1]) == 18
    assert len(read(f"q,y\nrarely,agree\n{predictions}")[1]) == 19


def test_units_above_a_single_row_to_predict():
    assert read("a,b\nMass,Length\nkg,cm\n1.5,2\n", PREDICTING)[1] == [["1.5", "2"]]


@pytest.mark.parametrize("first", ["Oslo,heavy,tall,y", "Bern,NA,?,", ",<0.5,<1,", ",heavy,3,"])
def test_an_odd_first_row_is_data(first):
    assert len(read(f"{HEADER}{first}\n{BODY}")[1]) == 25


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("town,Size,,y\n,a,b,\n", NAMES),
        ("town,Size,Size,y\ntown,a,b,y\n", NAMES),
        (",Size,,Outcome\ntown,a,b,y\n", NAMES),
        ("town,Sales,,y\n,2023,2024,\n", ["town", "2023", "2024", "y"]),
        ("town,Old,New,y\n,a,a,\n", ["town", "Old", "New", "y"]),
        ("Left,,Right,\nkind,a,a,y\n", ["kind", "Left a", "Right a", "y"]),
        ("Report of 2024,,,\n,a,b,y\n", ["column_1", "a", "b", "y"]),
    ],
)
def test_a_header_of_two_rows_gives_the_same_names_to_training_and_prediction(header, names):
    assert read(header + BODY)[:2] == (names, ROWS)
    assert read(expected=Expected(names, True))[:2] == (names, ROWS)


def test_the_name_of_an_index_under_the_header():
    assert read(",a,y\nid,,\n1,2.5,u\n2,3.5,v\n")[0] == ["id", "a", "y"]


@pytest.mark.parametrize("separator", "\t ,")
@pytest.mark.parametrize("expected", [TRAINING, Expected(["5"])])
def test_a_header_one_field_short_means_row_names(separator, expected):
    rows = [[f"car {n}", *row] for n, row in enumerate(ROWS)]
    lines = (separator.join(c if "." in c else f'"{c}"' for c in row) for row in [NAMES, *rows])
    assert read("\n".join(lines), expected)[:2] == (["column_1", *NAMES], rows)


@pytest.mark.parametrize(
    "content",
    ["a,b,y\n" + BODY.replace("y", "yes"), "a,y\n1,5,n\n", "a,y\n1.5,1,n\n2.5,1,n\n3.5,1,n\n"],
)
def test_other_long_rows_are_not_taken_for_row_names(content):
    with pytest.raises(UsageError, match="line 2 has"):
        read(content)


@pytest.mark.parametrize("form", ["{:>8}{:>8}{:>8}{:>3}", "{} {} {} {}  ", "{}   {}   {}\t{}"])
def test_columns_aligned_by_spaces(form):
    lines = [form.format(*row) + "\n" for row in [NAMES, *ROWS]]
    assert read("".join(lines))[:2] == (NAMES, ROWS)
    assert read("".join(lines[1:]), Expected(["4"]))[1] == ROWS


@pytest.mark.parametrize(
    "content", ["y\n12 kg\n13 kg\n", "y\tx\n1 234\t5 kg\n2 345\t6 kg\n", "y,x\n1 a 2,3\n4 b 5,6\n"]
)
def test_spaces_inside_cells_do_not_separate(content):
    assert " " in read(content)[1][0][0]


@pytest.mark.parametrize("separator", ", \t")
@pytest.mark.parametrize("expected", [TRAINING, Expected(["b"]), Expected(["1"])])
def test_the_header_that_numpy_writes(separator, expected):
    header = "made for the test of headers\n" + separator.join("yb")
    np.savetxt("t.csv", NUMBERS, delimiter=separator, header=header)
    names, rows, _ = read(expected=expected)
    assert (names, np.array(rows, float).tolist()) == (["y", "b"], NUMBERS)


@pytest.mark.parametrize("name", ["#", "# of rooms", "#id"])
def test_a_name_may_start_with_a_hash(name):
    assert read(f"{name},y\n1,2\n3,4\n")[0] == [name, "y"]


def test_a_literal_schema_takes_the_header_as_it_stands():
    assert read("# a,y\n1,2\n3,4\n", Expected(["y"], literal=True))[0] == ["# a", "y"]


def test_units_and_notes_each_have_a_switch():
    content = f"{HEADER},kg,cm,\n{BODY}Page 1 of 1,,,\n"
    settings = {}, {"units_rows": 0}, {"notes": "keep"}, {"units_rows": 3}
    assert [len(read(content, **each)[1]) for each in settings] == [24, 25, 25, 22]


@pytest.mark.parametrize("first", ["unknown,unknown,unknown,1", "Oslo,pending,pending,y"])
def test_a_first_row_with_stray_text_is_data(first):
    assert len(read(f"{HEADER}{first}\n{BODY}")[1]) == 25


def test_merged_cells_in_the_header_the_rows_and_around_them():
    with Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.merge_range("C1:F1", "A title")
        sheet.merge_range("C3:C4", "town")
        sheet.merge_range("D3:E3", "Size")
        sheet.merge_range("F3:F4", "y")
        sheet.write_row("D4", ["a", "b"])
        for number, row in enumerate(ROWS):
            sheet.write_row(4 + number, 3, row[1:])
        sheet.merge_range("C5:C16", "Oslo")
        sheet.merge_range("C17:C28", "Rome")
        sheet.merge_range("C29:F29", "Source: a survey")
    for expected in (TRAINING, PREDICTING):
        assert read(None, expected, "t.xlsx")[:2] == (NAMES, ROWS)


def test_a_blank_under_a_value_stays_blank_unless_merged():
    with Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, ["a", "b", "y"])
        sheet.write_column(1, 2, [1, 0, 1])
        sheet.write(1, 0, 7)
        sheet.merge_range("A4:B4", 2.5)
    assert read(name="t.xlsx")[1] == [["7", "", "1"], ["", "", "0"], ["2.5", "2.5", "1"]]


@pytest.mark.parametrize("shown", ["[h]:mm:ss", "h:mm"])
def test_lengths_of_time_in_a_workbook_are_not_dates(shown):
    with Workbook("t.xlsx") as book:
        sheet, span = book.add_worksheet(), book.add_format({"num_format": shown})
        sheet.write_row(0, 0, ["wait", "gaps", "day", "y"])
        sheet.write_column(1, 0, [0.25, 3.5], span)
        sheet.write_column(1, 1, [1.0625, "n/a"], span)
        sheet.write_column(1, 2, [1, date(2024, 1, 31)], book.add_format({"num_format": 14}))
        sheet.write_column(1, 3, [1, 0])
    assert read(name="t.xlsx")[1] == [
        [timedelta(hours=6), "25:30:00", "1900-01-01 00:00:00", "1"],
        [timedelta(hours=84), "n/a", "2024-01-31 00:00:00", "0"],
    ]
