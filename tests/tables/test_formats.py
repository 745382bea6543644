"""The contract that every format in the registry keeps, and what is particular to some."""

import csv
import gzip
import json
import subprocess
import sys
import zipfile
from datetime import timedelta
from decimal import Decimal
from pathlib import Path
from random import Random
from xml.sax.saxutils import escape

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers.commands import load_table
from hypothesis import given, settings
from hypothesis import strategies as st
from xlsxwriter import Workbook

from mlpx.config.paths import holds_arrays, parquet_parts
from mlpx.config.schema import DatasetConfig
from mlpx.errors import RunError, UsageError
from mlpx.tables.frames import as_given
from mlpx.tables.readers import open_table
from mlpx.tables.registry import FORMATS, format_of
from mlpx.tables.sheet import Expected
from mlpx.tables.writers import WRITERS, check_writable, write_table

SCHEMA = {"größe": pl.Float64, "two words": pl.String, "y": pl.Int64}
WORDS = ["a", "b c", "Köln", "x,y", "p;q", "t\tu", 'say "hi"', "it's", "two\nlines", "NA", "007"]
NUMBERS = st.none() | st.floats(-1e12, 1e12).map(lambda number: float(f"{number:.15g}"))
ROW = st.tuples(NUMBERS, st.none() | st.sampled_from(WORDS), st.integers(-(2**62), 2**62))
TABLES = st.lists(ROW, min_size=1, max_size=8).map(lambda r: pl.DataFrame(r, SCHEMA, orient="row"))
SAMPLE = pl.DataFrame([(n * n / 8, WORDS[n % 11], n % 3) for n in range(22)], SCHEMA, orient="row")
READ = [known.endings[0] for known in FORMATS] + [f"{f.endings[0]}.gz" for f in FORMATS if f.text]


def write_arff(frame, path):
    def spelt(value):
        return "?" if value is None else repr(value)

    kinds = ["string" if kind == pl.String else "numeric" for kind in frame.dtypes]
    lines = [f"@attribute {n!r} {kind}" for n, kind in zip(frame.columns, kinds, strict=True)]
    lines = ["@relation t", *lines, "@data", *(",".join(map(spelt, row)) for row in frame.rows())]
    content = "\n".join(lines).encode()
    path.write_bytes(gzip.compress(content) if path.suffix == ".gz" else content)


def write_ods(frame, path):
    def cell(value):
        kind = f'"float" office:value="{value}"' if isinstance(value, float) else '"string"'
        inside = f"office:value-type={kind}><text:p>{escape(str(value))}</text:p>"
        return f"<table:table-cell {'>' if value is None else inside}</table:table-cell>"

    rows = ["".join(map(cell, row)) for row in [frame.columns, *frame.rows()]]
    table = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr("content.xml", f'<table:table table:name="t">{table}</table:table>')


def save(frame, ending):
    """A format that mlpx only reads needs a writer here, under its first ending."""
    path = Path(f"t{ending}")
    if format_of(path).write:
        write_table([frame[:3], frame[3:]], path, path)
    else:
        {".arff": write_arff, ".ods": write_ods}[format_of(path).endings[0]](frame, path)
    return path


def read(path, expected=("y",), header=None, **settings):
    sheet = open_table(Path(path), DatasetConfig(**settings), Expected(expected, header))
    batches = list(sheet.batches)
    assert all(len(cells) == len(lines) for cells, lines in batches)
    rows = [row for batch in batches for row in batch.cells.rows()]
    return {name: [row[n] for row in rows] for n, name in enumerate(sheet.names)}


@pytest.mark.parametrize("ending", dict.fromkeys([*READ, *WRITERS]))
@settings(max_examples=6)
@given(frame=TABLES)
def test_a_table_reads_back_equal(ending, frame):
    columns = read(save(frame, ending))
    cast = {pl.Float64: float, pl.String: str, pl.Int64: int}
    assert {
        name: [None if cell in (None, "") else cast[SCHEMA[name]](cell) for cell in cells]
        for name, cells in columns.items()
    } == frame.to_dict(as_series=False)


def mangled(content, random):
    content = bytearray(content)
    for _ in range(random.choice([1, 1, 3, 10])):
        start, length = random.randrange(len(content) + 1), random.choice([0, 1, 1, 8, 10**6])
        marks = random.choices(b'",\n\t{}[]<>#\\9 \0', k=random.choice([0, 1, 4]))
        content[start : start + length] = random.choice([bytes(marks), random.randbytes(1)])
    return bytes(content)


@pytest.mark.parametrize("ending", READ)
def test_mangled_bytes_give_a_table_or_a_usage_error(ending):
    path = save(SAMPLE, ending)
    content, members = path.read_bytes(), {}
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
    for seed in range(20):
        random = Random(seed)
        path.write_bytes(mangled(content, random))
        if members and seed % 2:  # Damage that the archive's checksums do not show.
            chosen = random.choices(list(members), [*map(len, members.values())])[0]
            with zipfile.ZipFile(path, "w") as archive:
                for name, own in members.items():
                    archive.writestr(name, mangled(own, random) if name == chosen else own)
        try:
            read(path)
        except UsageError as error:
            assert path.name in str(error)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_write_that_fails_is_one_clear_error():
    program = """
import resource, signal, sys, numpy, polars, pathlib
from mlpx.tables.writers import WRITERS, write_table
from mlpx.errors import RunError
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
frame = polars.DataFrame({"x": numpy.random.default_rng(0).random(40)})
for size, parts in ((100, 1), (3000, 1), (3000, 30)):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, 10**9))
    for path in (pathlib.Path("t" + ending) for ending in WRITERS):
        try:
            write_table([frame * n for n in range(parts)], path, path)
            assert (size, parts) == (3000, 1)
        except RunError as error:
            assert str(error).startswith(f"cannot write {path}: ") and "too large" in str(error)
"""
    done = subprocess.run([sys.executable, "-B", "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert not list(Path().glob(".parts*"))


@pytest.mark.parametrize("ending", WRITERS)
def test_every_writer_is_accepted_and_names_a_missing_folder(ending):
    check_writable(Path(f"t{ending}"))
    with pytest.raises(RunError, match=f"cannot write t{ending}"):
        write_table([SAMPLE], Path(f"t{ending}"), Path("gone/draft"))


@pytest.mark.parametrize("ending", WRITERS)
def test_formulas_stay_text_and_labels_stay_exact(ending):
    formulas = ["=1+1", "+SUM(A1)", "-2+3", "@SUM(1)", "\t=1", "-cmd|' /C calc'!A0"]
    exact = ["-", "+", "+/-", "<=50K", "-5", "+1.5e-3", "-1,234.50", "-5%", "-$3", "a=b", "-inf"]
    frame = pl.DataFrame({"=name": formulas + exact, "y": -1})
    frame = frame.with_columns(kind=pl.first().cast(pl.Categorical))
    path = Path(f"t{ending}")
    count, mark = write_table([frame, frame], path, path), "'" * WRITERS[ending].runs_formulas
    columns = read(path)
    assert count == len(mark) * (1 + 4 * len(formulas))
    assert columns[f"{mark}=name"] == columns["kind"] == ([mark + f for f in formulas] + exact) * 2


def test_long_decimals_keep_their_digits_in_xlsx():
    ids = ["1234567890123456789", "12345678901234567.25", "12.5"]
    frame = pl.DataFrame({"y": pl.Series(map(Decimal, ids), dtype=pl.Decimal(30, 2))})
    assert list(map(Decimal, read(save(frame, ".xlsx"))["y"])) == list(map(Decimal, ids))


RECORDS = [
    {"m": {"a": 1.5, "in": {"b": "u"}}, "v": [1.5, 2.5], "ragged": [1], "y": 1},
    {"m": None, "v": None, "ragged": [1, 2], "y": 0},
    {"m": {"a": 2.5, "in": None}, "v": [3.5, 4.5], "ragged": [], "y": 1},
]


@pytest.mark.parametrize("ending", [".jsonl", ".parquet"])
def test_records_and_lists_of_one_length_become_columns(ending):
    path = save(pl.DataFrame(RECORDS), ending)
    columns = read(path)
    assert list(columns) == ["m.a", "m.in.b", "v.1", "v.2", "ragged", "y"]
    assert [cell and float(cell) for cell in columns["v.2"]] == [2.5, None, 4.5]
    assert columns["m.in.b"] == ["u", None, None]
    assert list(read(path, ignore=("m", "v"))) == [*RECORDS[0]]
    with pytest.raises(UsageError, match="more than in training"):
        read(path, ["v.1", "y"], header=True)


def test_a_partitioned_folder_is_one_table():
    folder = Path("run=7/sales")
    for month, town in ((10, "__HIVE_DEFAULT_PARTITION__"), (2, "S%C3%A3o Paulo")):
        (part := folder / f"month={month}" / f"town={town}").mkdir(parents=True)
        pl.DataFrame({"y": [month / 4]}).write_parquet(part / "part-0.parquet")
        (part / "._part-0.parquet").write_text("a note of the file system")
    (folder / "_SUCCESS").touch()
    assert read(folder) == {"y": [0.5, 2.5], "month": [2, 10], "town": ["São Paulo", None]}
    assert not holds_arrays(folder)
    assert [file.parts[2] for file in parquet_parts(folder)] == ["month=2", "month=10"]
    pl.DataFrame({"other": [1]}).write_parquet(part / "part-1.parquet")
    with pytest.raises(UsageError, match="cannot read"):
        read(folder)


def test_a_folder_of_training_and_test_rows_is_not_joined():
    for name in ("train-0.parquet", "test-0.parquet"):
        SAMPLE.write_parquet(name)
    with pytest.raises(UsageError, match=r"dataset\.test_path"):
        read(".")


def test_a_pandas_timedelta_is_a_length_of_time():
    frame = as_given(pd.DataFrame({"wait": pd.to_timedelta(["26h", None])}))
    assert frame["wait"].to_list() == [timedelta(hours=26), None]


def test_arff_with_labels_comments_and_sparse_rows():
    Path("t.arff").write_text(
        "% about\n@RELATION t\n@ATTRIBUTE 'a b' REAL\n@attribute k{'p, q',r}\n"
        '@attribute y {0,1}\n@DATA\n1.5, "p, q", 1\n% aside\n?,r,0\n{0 2,2 1}\n{1 r}\n'
    )
    assert read("t.arff") == {
        "a b": ["1.5", None, "2", "0"],
        "k": ["p, q", "r", "p, q", "r"],
        "y": ["1", "0", "1", "0"],
    }


@pytest.mark.parametrize(
    ("name", "message"),
    [("t.dta", "Stata"), ("t.sav", "SPSS"), ("t.sas7bdat", "SAS"), ("t.csv", "is not text")],
)
def test_a_format_that_is_not_read_is_named_beside_those_that_are(name, message):
    Path(name).write_bytes(bytes(range(256)))
    with pytest.raises(UsageError, match=rf"(?s)does not read.*{message}.*Parquet.*ARFF"):
        read(name)


@pytest.mark.parametrize(("cell", "value"), [("XFD1048576", "x"), ("Z1048576", " ")])
def test_a_far_cell_is_named_before_its_sheet_is_loaded(cell, value):
    with Workbook("near.xlsx") as book:
        for sheet in (book.add_worksheet(), book.add_worksheet()):
            sheet.write_column(0, 0, ["y", 1, 2])
        book.worksheets()[0].write("C9", value)
        sheet.write_blank("C9", None, book.add_format({"bold": True}))
    # The cell is moved afterwards, because the writer would visit every row above it.
    with zipfile.ZipFile("near.xlsx") as near, zipfile.ZipFile("t.xlsx", "w") as far:
        for name in near.namelist():
            xml = near.read(name).decode().replace('r="9"', 'r="1048576"')
            far.writestr(name, xml.replace('r="C9"', f'r="{cell}"'))
    with pytest.raises(UsageError, match=f"cell {cell}, far from"):
        read("t.xlsx")
    assert read("t.xlsx", sheet="2") == {"y": ["1", "2"]}


@pytest.mark.parametrize(("keys", "message"), [(25_000, "20,000 columns"), (15_000, "spreads")])
def test_json_whose_keys_all_differ_is_refused(keys, message):
    lines = [json.dumps({f"k{n}": {"a": 1}}) for n in range(keys)]
    Path("t.jsonl").write_text("\n".join(lines))
    with pytest.raises(UsageError, match=message):
        read("t.jsonl")


def test_a_long_cell_is_read_with_the_csv_module_left_as_it_is():
    Path("t.csv").write_text(f'x,y\n"{"a" * 200_000}\nb",1\n')
    assert len(read("t.csv")["x"][0]) == 200_002
    assert csv.field_size_limit() == 131_072


def ods(*rows):
    """Each cell is its attributes and its text."""
    spaces = " ".join(
        f'xmlns:{n}="urn:oasis:names:tc:opendocument:xmlns:{n}:1.0"'
        for n in ("table", "office", "text")
    )
    cell = "<table:table-cell {}><text:p>{}</text:p></table:table-cell>"
    table = "".join(
        f"<table:table-row>{''.join(cell.format(*each) for each in row)}</table:table-row>"
        for row in rows
    )
    with zipfile.ZipFile("t.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        archive.writestr(
            "content.xml", f'<table:table {spaces} table:name="t">{table}</table:table>'
        )
    return "t.ods"


def test_an_ods_sheet_gives_its_times_durations_and_merged_cells():
    text, span = (
        'office:value-type="string"',
        'office:value-type="time" office:time-value="PT{}H30M00S"',
    )
    towns = [(f'{text} table:number-rows-spanned="2"', "Oslo"), ("", ""), (text, "Rome"), ("", "")]
    rows = [
        [town, (span.format(f"0{n}"), ""), (span.format(12 * n + 12), ""), (text, n % 2)]
        for n, town in enumerate(towns)
    ]
    read = load_table(ods([(text, name) for name in ("town", "start", "wait", "y")], *rows))
    assert [column.type for column in read.schema.features] == ["categorical", "date", "duration"]
    features = read.rows.features
    assert features["town"].codes.tolist() == [0, 0, 1, -1]
    assert (features["start"] / 3600).tolist() == [0.5, 1.5, 2.5, 3.5]
    assert (features["wait"] / 3600).tolist() == [12.5, 24.5, 36.5, 48.5]


@pytest.mark.parametrize("start", ["x^2", "x\x01", "(\u00b5"])
def test_a_first_row_that_starts_as_compressed_data_does_is_text(start):
    Path("t.csv").write_text(f"term,y\n{start},1\nb,2\n{start},3\nb,4\n", "utf-8")
    assert load_table("t.csv").rows.count == 4


@pytest.mark.parametrize("dashes", ["---", "- -", "——", "-----"])
def test_a_cell_of_dashes_among_numbers_is_missing(dashes):
    Path("t.csv").write_text(f"a,y\n1.5,1\n{dashes},2\n2.5,3\n4.5,4\n", "utf-8")
    np.testing.assert_equal(load_table("t.csv").rows.features["a"], [1.5, np.nan, 2.5, 4.5])
