"""Finds the merged cells of an ods sheet, which calamine gives only for Excel's formats."""

import io
import zipfile
from pathlib import Path
from xml.etree import ElementTree

from mlpx.tables.limits import ZIP_ERRORS, reading

# The row and column of its first and last cells, from 0.
Merge = tuple[tuple[int, int], tuple[int, int]]
TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def ods_merges(path: Path, sheet: str) -> list[Merge]:
    def count(element: ElementTree.Element, what: str) -> int:
        return max(int(element.get(f"{TABLE}number-{what}", 1)), 1)

    merges: list[Merge] = []
    row = 0
    with reading(path, *ZIP_ERRORS, ElementTree.ParseError), zipfile.ZipFile(path) as archive:
        if b"-spanned" not in (content := archive.read("content.xml")):
            return []  # This spares most sheets a second, slower reading.
        for _, element in ElementTree.iterparse(io.BytesIO(content)):
            if element.tag == f"{TABLE}table":
                if element.get(f"{TABLE}name") == sheet:
                    break
                merges, row = [], 0
            elif element.tag == f"{TABLE}table-row":
                column = 0
                for cell in element:
                    high, wide = count(cell, "rows-spanned"), count(cell, "columns-spanned")
                    if high * wide > 1:
                        merges.append(((row, column), (row + high - 1, column + wide - 1)))
                    column += count(cell, "columns-repeated")
                row += count(element, "rows-repeated")
                element.clear()
    return merges
