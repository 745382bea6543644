"""Rows that are proven sums of those above are left out, and all other rows stay."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

from mlpx.config.schema import DatasetConfig
from mlpx.data.guess.rows import open_rows
from mlpx.tables import text
from mlpx.tables.sheet import Expected

NAMES = ["region", "a", "b", "y"]


def data(count=60, seed=0, regions=("east", "north", "west")):
    """Rows in the order of their regions."""
    numbers = np.random.default_rng(seed).gamma(9, [5, 0.5, 20], (count, 3)).round(2).tolist()
    return [[regions[n * len(regions) // count], *row] for n, row in enumerate(numbers)]


def summary(label, rows, how=np.sum):
    return [label, *how([row[-3:] for row in rows], axis=0).round(2).tolist()]


def groups(rows):
    return [[row for row in rows if row[0] == key] for key in dict.fromkeys(r[0] for r in rows)]


def opened(rows, names=NAMES, spell=str, separator=",", **settings):
    def cell(value):
        return spell(value) if isinstance(value, float) else "" if value is None else str(value)

    lines = [separator.join(map(cell, row)) for row in [names, *rows]]
    Path("t.csv").write_text("\n".join(lines) + "\n", "utf-8")
    return open_rows(Path("t.csv"), DatasetConfig(**settings), Expected([names[-1]]))


def kept(rows, *arguments, **settings):
    sheet = opened(rows, *arguments, **settings)
    left = [rows[line - 2] for batch in sheet.batches for line in batch.lines]
    assert bool(sheet.guesses) == bool(sheet.left_out) == (len(left) < len(rows))
    return left


@pytest.mark.parametrize("label", ["Total", "Yekûn", "合计", None])
def test_a_closing_total_in_any_language(label):
    rows = data()
    assert kept([*rows, summary(label, rows)]) == rows


@pytest.mark.parametrize("label", ["{} Total", "{} yekûn", "Välisumma", "{}", ""])
def test_subtotals_and_their_grand_total(label):
    rows, report = data(), []
    for group in groups(rows):
        subtotal = [summary(label.format(group[0][0]), group)]
        report += group + subtotal
    assert kept([*report, summary("Kaikki", rows)]) == rows


def test_a_subtotal_of_one_row():
    rows = [["alone", 50.5, 4.25, 170.0], *data(12)]
    assert kept([r for g in groups(rows) for r in (*g, summary(f"{g[0][0]} Ergebnis", g))]) == rows


def test_two_levels_of_subtotals():
    rows, report = [], []
    for year in range(3):
        own = [[f"year {year}", *row] for row in data(12, year)]
        for start in (0, 4, 8):
            report += [*own[start : start + 4], [None, *summary("Σ", own[start : start + 4])]]
        report += [[f"Σ {year}", *summary(None, own)]]
        rows += own
    assert kept([*report, ["ΣΣ", *summary(None, rows)]], ["year", *NAMES]) == rows


def test_totals_among_names_that_all_differ():
    rows = [[f"land {n}", *row[1:]] for n, row in enumerate(data())]
    report = []
    for start in (0, 20, 40):
        report += [*rows[start : start + 20], summary(f"part {start}", rows[start : start + 20])]
    assert kept([*report, summary("World", rows)]) == rows


@pytest.mark.parametrize(
    "spell",
    [
        lambda number: f"{number:,.2f}".translate({44: ".", 46: ","}) + " €",
        lambda number: f"${number:,.2f}",
        lambda number: f"({number:,.2f})",
    ],
)
def test_totals_of_numbers_as_they_are_shown(spell):
    rows = data()
    assert kept([*rows, summary("Yekûn", rows)], spell=spell, separator=";") == rows


def test_one_column_is_proof_only_with_a_label():
    rows = data()
    y = summary("", rows)[-1]
    assert kept([*rows, ["Total", 44.1, 4.4, y]]) == kept([*rows, ["All", None, None, y]]) == rows
    for label in (None, "Social media"):
        assert kept(table := [*rows, [label, None, None, y]]) == table


def test_a_labelled_total_of_amounts_that_were_saved_rounded():
    rows = data()
    assert kept([*rows, summary("Total", rows)], spell=lambda number: f"{number:.1f}") == rows


@pytest.mark.parametrize("how", [np.mean, lambda numbers, axis: np.sum(numbers, axis) + 3])
def test_a_labelled_row_that_is_no_sum_stays_with_a_warning_or_goes_if_asked(how):
    rows = data()
    sheet = opened(table := [*rows, summary("Total", rows, how)])
    assert sum(len(batch.lines) for batch in sheet.batches) == 61
    assert "line 62" in str(sheet.warnings)
    assert "dataset.totals=labelled" in str(sheet.warnings)
    assert kept(table, totals="labelled") == rows


def test_a_total_in_a_table_of_numbers_alone():
    rows = [[2000 + n, *row[1:]] for n, row in enumerate(data(20))]
    assert kept([*rows, summary("Kaikki", rows)]) == rows
    assert kept([*rows, summary(None, rows)]) == rows


def test_a_total_of_counts_and_of_a_tiny_table():
    counts = np.random.default_rng(0).poisson(2, (60, 3)).tolist()
    rows = [[row[0], *own] for row, own in zip(data(), counts, strict=True)]
    report = [row for group in groups(rows) for row in (*group, summary("Yekûn", group))]
    assert kept(report) == rows
    assert kept([*rows[:2], summary("Total", rows[:2])]) == rows[:2]


@pytest.mark.parametrize("word", ["Total", "All", "Average"])
def test_a_category_or_a_name_may_be_called_total(word):
    for seed in range(3):
        rows = data(seed=seed, regions=("Shell", "BP", word))
        small = [[row[0], *(int(number) % 4 for number in row[1:])] for row in rows]
        named = [[f"firm {n}", *row[1:]] for n, row in enumerate(rows[1:])] + [[word, *rows[0][1:]]]
        for table in (rows, small, named):
            assert kept(table) == table


INNOCENT = {
    "counters": [[f"r{n}", n, 2 * n, 1.5 * n] for n in range(1, 40)],
    "a blank in the third row": [["a", n, None if n == 3 else 1, 2.5 * n] for n in range(1, 200)],
    "doubling": [["a", 2**n, 3 * 2**n, 2**n] for n in [0, *range(25)]],
    "halving": [["a", 2**n, 3 * 2**n, 2**n] for n in range(25, -1, -1)],
    "doses": [["lmh"[n % 3], 10 * (n % 3 + 1), n % 3 + 1, n % 7] for n in range(90)],
    "zeros": [["ab"[n % 2], 0, 0, int(n % 9 == 0)] for n in range(50)],
    "visits": [[f"v{n % 3}", 50.5 + n // 3, 1.25 * (n // 3), n * n % 11] for n in range(90)],
    "three rows": [["a", 1, 2, 3], ["b", 2, 3, 4], ["c", 3, 5, 7]],
    "one sum by chance": [*data()[:2], summary("east", data()[:2]), *data()[2:]],
    "filled with means": [*data()[:30], summary("north", data(), np.mean), *data()[30:]],
    "a giant": [*data(), ["giant", 5000.5, 3.25, 99999.0]],
}


@pytest.mark.parametrize("rows", INNOCENT.values(), ids=INNOCENT)
def test_rows_that_add_up_by_nature_stay(rows):
    assert kept(rows) == rows


def test_small_tables_of_counts_keep_every_row():
    generator = np.random.default_rng(0)
    for count in [3, 4, 5, 6, 8, 12, 20, 100] * 3:
        rows = [[f"k{b}", *c] for b, *c in generator.poisson(1.5, (count, 4)).tolist()]
        assert kept(rows) == rows


@pytest.mark.parametrize("shape", ["last", "groups", "short", "clean"])
def test_totals_are_found_across_batches(shape, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_CHARACTERS", 20_000)
    rows = data(4000)
    report = {
        "last": [*rows, summary("Yekûn", rows)],
        "groups": [row for group in groups(rows) for row in (*group, summary("Yekûn", group))],
        "short": [*rows[:9], summary("Yekûn", rows[:9]), *rows[9:]],
        "clean": rows,
    }[shape]
    batches = list(opened(report).batches)
    assert [report[line - 2] for batch in batches for line in batch.lines] == rows
    assert len(batches) > 3


def test_a_parquet_file_loses_its_totals_and_frames_and_arrays_do_not():
    rows = data()
    frame = pl.DataFrame([*rows, summary("All", rows)], NAMES, orient="row")
    frame.write_parquet("t.parquet")
    for given, count in ((frame, 61), (Path("t.parquet"), 60), (frame[:, 1:].to_numpy(), 61)):
        assert len(next(open_rows(given, DatasetConfig(), Expected()).batches).lines) == count


def test_the_guess_names_the_lines_and_the_setting_that_keeps_them():
    rows = data()
    sheet = opened(table := [*rows, summary("Total", rows)])
    list(sheet.batches)
    assert [(g.setting, g.about) for g in sheet.guesses] == [("dataset.totals", "t.csv, line 62")]
    assert sheet.guesses[0].overrule == "dataset.totals=keep"
    assert kept(table, totals="keep") == table


def report_of(text):
    """Rows of a label and one count, from the likes of "east:2 Total:2"."""
    return [[label or None, int(n)] for label, n in (row.split(":") for row in text.split())]


@pytest.mark.parametrize(
    "text",
    [
        "a:0 a:1 Total:1 b:2 b:0 Total:2",
        "a:2 a:3 Total:5 b:4 Total:4 Overall:9",
        "a:0 b:1 c:0 d:2 e:3 f:1 g:1 h:2 i:0 j:0 Total:10",
    ],
)
def test_totals_of_a_single_column_of_small_counts(text):
    rows = report_of(text)
    assert kept(rows, ["shop", "y"]) == [row for row in rows if len(row[0] or "") == 1]


@pytest.mark.parametrize(
    "text",
    [
        "a:2 a:2 b:1 All:0",
        "l:1 m:2 h:3 l:1 m:2 h:3",
        "a:1 b:1 a:2 b:2 a:3 b:3 a:4 b:4 a:0 b:0",
        "a:1 a:1 a:2 a:4 a:8 a:16 a:32",
        "a:1 a:1 a:1 :3 b:1 b:0 b:2 :3 :6",
        "a:2 Total:1 a:2 Total:0 a:1 Total:3",
    ],
)
def test_small_counts_that_add_up_by_chance_stay(text):
    assert kept(rows := report_of(text), ["shop", "y"]) == rows


@pytest.mark.slow
@pytest.mark.parametrize("label", ["Below average", "Total"])
def test_a_category_that_sounds_like_a_total_loses_no_row_to_chance(label):
    for seed in range(30):
        draw = np.random.default_rng(seed)
        numbers = draw.integers(0, [2, 4, 6], (200, 3)).tolist()
        rows = [[draw.choice([label, "good"]), *row] for row in numbers]
        assert kept(rows) == rows
