"""What fastexcel does not tell of an xlsx sheet before it loads it: its extent and merged cells."""

import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

import polars as pl

from mlpx.data.limits import MAX_SPARSE_CELLS, ZIP_ERRORS, check_density, reading
from mlpx.errors import UsageError, quoted

BLOCK_BYTES = 2**23
FREE_CELLS = MAX_SPARSE_CELLS // 4  # A sheet that spans no more may be as empty as it likes.
_ADDRESS = r"([A-Za-z]{1,6})([0-9]{1,12})"
# The opening of a cell that holds something: one that is only formatted takes no room.
_CELL = rf"""<(?:\w+:)?c\s(?:[^>]*\s)?r=["']{_ADDRESS}["'](?:[^>]*[^/>])?>\s*<[^/]"""
_MERGE = re.compile(rf"""mergeCell\s+ref=["']{_ADDRESS}:{_ADDRESS}""")
_DAMAGE = (*ZIP_ERRORS, LookupError, ElementTree.ParseError)


class Merge(NamedTuple):
    """A range of merged cells, with rows and columns counted from 0."""

    rows: range
    columns: range


@dataclass(frozen=True)
class Part:
    """Where a sheet lies in its workbook's archive, and whether Excel shows it."""

    member: str
    visible: bool


def sheet_parts(path: Path) -> dict[str, Part]:
    """By the sheets' names."""
    with reading(path, *_DAMAGE), zipfile.ZipFile(path) as archive:
        members = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
        book, links = (
            ElementTree.fromstring(archive.read(members[name]))
            for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
        )
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        parts = {}
        for sheet in book.iterfind("{*}sheets/{*}sheet"):
            link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
            target = posixpath.join("xl", targets[link]).lstrip("/").replace("xl/xl/", "xl/")
            visible = sheet.get("state", "visible") == "visible"
            parts[sheet.attrib["name"]] = Part(members.get(target.lower(), target), visible)
        return parts


def survey(path: Path, name: str, part: Part, free_cells: int = FREE_CELLS) -> list[Merge]:
    """The merged ranges. A sheet whose grid would be far larger than its table is refused."""
    merges: list[Merge] = []
    rows: list[pl.Series] = []
    columns: set[str] = set()
    values, lowest, widest = 0, (0, ""), (0, 0, "")
    for block in _blocks(path, part):
        found = pl.Series([block]).str.extract_all(_CELL).explode().drop_nulls()
        if len(found):
            letters, digits = found.str.extract_groups(_CELL).struct.unnest()
            numbers, used = digits.cast(pl.Int64), letters.unique().to_list()
            values, last = values + len(found), max(used, key=_column)
            rows.append(numbers.unique())
            columns.update(used)
            lowest = max(lowest, (numbers[at := numbers.arg_max() or 0], letters[at]))
            widest = max(widest, (_column(last) + 1, numbers.filter(letters == last)[0], last))
        merges += [
            Merge(range(int(top) - 1, int(bottom)), range(_column(left), _column(right) + 1))
            for left, top, right, bottom in _MERGE.findall(block)
        ]
    height, width = lowest[0], widest[0]
    if height * width > free_cells:
        filled_rows = pl.concat(rows).n_unique()
        if height * width > 4 * filled_rows * len(columns):
            below = height / filled_rows >= width / len(columns)
            cell = f"{lowest[1]}{height}" if below else f"{widest[2]}{widest[1]}"
            raise UsageError(
                f"the sheet {quoted(name)} of {path} has something in cell {cell}, far from its "
                f"table. That makes it {height:,} rows of {width:,} columns, nearly all empty.",
                "Clear that cell, which may hold only a space, or copy the table to a new sheet.",
            )
        check_density(path, height, width, values)
    return merges


def _blocks(path: Path, part: Part) -> Iterator[str]:
    """The sheet's XML, in pieces that keep the opening of each cell whole."""
    with (
        reading(path, *_DAMAGE),
        zipfile.ZipFile(path) as archive,
        archive.open(part.member) as xml,
    ):
        rest = b""
        while block := xml.read(BLOCK_BYTES):
            block = rest + block
            cut = max(block.rfind(b"</"), block.rfind(b"/><") + 2, len(block) - BLOCK_BYTES // 2)
            yield block[:cut].decode("latin-1")
            rest = block[cut:]
        yield rest.decode("latin-1")


def _column(letters: str) -> int:
    number = 0
    for letter in letters.upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return number - 1
