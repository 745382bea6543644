"""Refuses an xlsx sheet whose grid would be far larger than its table, before it is loaded."""

import posixpath
import zipfile
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import polars as pl

from mlpx.errors import UsageError, quoted
from mlpx.tables.limits import MAX_SPARSE_CELLS, ZIP_ERRORS, check_density, reading

BLOCK_BYTES = 2**23
FREE_CELLS = MAX_SPARSE_CELLS // 4  # A sheet up to this size may be as sparse as it likes.
_ADDRESS = r"([A-Za-z]{1,6})([0-9]{1,12})"
# The opening tag of a cell with content. A cell that is only formatted takes no memory.
_CELL = rf"""<(?:\w+:)?c\s(?:[^>]*\s)?r=["']{_ADDRESS}["'](?:[^>]*[^/>])?>\s*<[^/]"""
_DAMAGE = (*ZIP_ERRORS, LookupError, ElementTree.ParseError)


def _member(path: Path, name: str) -> str:
    """Return the sheet's path in its workbook's archive."""
    with reading(path, *_DAMAGE), zipfile.ZipFile(path) as archive:
        members = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
        book, links = (
            ElementTree.fromstring(archive.read(members[name]))
            for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
        )
        targets = {link.get("Id"): link.get("Target", "") for link in links}
        sheet = {s.get("name"): s for s in book.iterfind("{*}sheets/{*}sheet")}[name]
        link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
        target = posixpath.join("xl", targets[link]).lstrip("/").replace("xl/xl/", "xl/")
        return members.get(target.lower(), target)


def check_extent(path: Path, name: str, free_cells: int) -> None:
    rows: list[pl.Series] = []
    columns: set[str] = set()
    values, lowest, widest = 0, (0, ""), (0, 0, "")
    for block in _blocks(path, _member(path, name)):
        found = pl.Series([block]).str.extract_all(_CELL).explode().drop_nulls()
        if len(found):
            letters, digits = found.str.extract_groups(_CELL).struct.unnest()
            numbers, used = digits.cast(pl.Int64), letters.unique().to_list()
            values, last = values + len(found), max(used, key=_column)
            rows.append(numbers.unique())
            columns.update(used)
            lowest = max(lowest, (numbers[at := numbers.arg_max() or 0], letters[at]))
            widest = max(widest, (_column(last) + 1, numbers.filter(letters == last)[0], last))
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


def _blocks(path: Path, member: str) -> Iterator[str]:
    """Yield the sheet's XML in pieces that keep each cell's opening tag whole."""
    with (
        reading(path, *_DAMAGE),
        zipfile.ZipFile(path) as archive,
        archive.open(member) as xml,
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
