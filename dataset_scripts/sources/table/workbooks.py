"""The rows of an XLSX file, with each cell as the spreadsheet shows it."""

import datetime
import re
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from modeling_rivcot.limits import InputError

from .columns import HEADER_WITHIN, Columns, Row, is_empty
from .number_formats import shown_date, shown_number

if TYPE_CHECKING:
    from openpyxl import Workbook
    from openpyxl.cell import Cell, MergedCell
    from openpyxl.worksheet.worksheet import Worksheet

_MAX_UNPACKED_BYTES = 2**31


@dataclass(frozen=True)
class _Odd:
    """A cell that cannot be read, or with `text` one that may not be what was typed."""

    why: str
    text: str | None = None


def _shown(cell: "Cell | MergedCell", source: "Cell | MergedCell") -> str | _Odd | None:
    value = cell.value
    if value is None:
        unsaved = source.data_type == "f" and cell.data_type == "n"
        return _Odd("is a formula with no saved result; open and save the file") if unsaved else None
    if cell.data_type == "e":
        return _Odd(f"holds the error {value}")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        text = shown_date(value, cell.number_format)
        return _Odd(f"is a date or time, read as {text}; if it was typed as 1/2 or 3-4, format the cell as text", text)
    if isinstance(value, str):
        return value.replace("_x000D_", "").replace("\r\n", "\n")
    return shown_number(float(value) if not isinstance(value, int) else value, cell.number_format)  # type: ignore[arg-type]


def _sheet(book: "Workbook", columns: Columns, name: str | None, file: Path) -> str:
    titles = [sheet.title for sheet in book.worksheets]
    if name is not None and name not in titles:
        raise InputError(f"{file} has no sheet {name!r}; it has {', '.join(titles)}")

    def has_table(sheet: "Worksheet") -> bool:
        # Some programs state too few rows.
        sheet.reset_dimensions()  # type: ignore[attr-defined]
        rows = sheet.iter_rows(max_row=HEADER_WITHIN, values_only=True)
        return any(columns.found(row) == len(columns.required) for row in rows)

    fitting = [sheet for sheet in book.worksheets if has_table(sheet)]
    shown = [sheet.title for sheet in fitting if sheet.sheet_state == "visible"] or [s.title for s in fitting]
    if name is None and len(shown) > 1:
        raise InputError(f"{file} has a table in the sheets {', '.join(shown)}; choose one with --sheet")
    return str(name or (shown or titles)[0])


def _open(file: Path, *, data_only: bool = False) -> "Workbook":
    import openpyxl

    try:
        with zipfile.ZipFile(file) as archive:
            if sum(member.file_size for member in archive.infolist()) > _MAX_UNPACKED_BYTES:
                raise ValueError(f"unpacked, it is past the limit of {_MAX_UNPACKED_BYTES // 2**30} GiB")
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            return openpyxl.load_workbook(file, read_only=True, data_only=data_only)
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, SyntaxError) as error:
        raise InputError(f"{file} cannot be read as a workbook: {error}") from None


def _merged(sheet: "Worksheet") -> dict[int, list[tuple[int, int]]]:
    """By their first row, the column and the last row of cells that are merged downwards."""
    from openpyxl.utils import column_index_from_string

    merged = defaultdict(list)
    # A sheet that is streamed does not list them.
    with sheet._get_source() as source:  # type: ignore[attr-defined]
        for column, first, last in re.findall(rb'mergeCell ref="([A-Z]+)(\d+):\1(\d+)"', source.read()):
            merged[int(first)].append((column_index_from_string(column.decode()) - 1, int(last)))
    return merged


def _filled(
    lines: Iterable[tuple[int, list[object]]], merged: dict[int, list[tuple[int, int]]]
) -> Iterator[tuple[int, list[object]]]:
    """A merged cell's value belongs to each of its rows that has anything else."""
    held: dict[int, tuple[int, object]] = {}
    for number, cells in lines:
        held.update({column: (last, cells[column]) for column, last in merged.get(number, ()) if column < len(cells)})
        for column, (last, value) in held.items() if not all(map(is_empty, cells)) else ():
            if number <= last:
                cells += [None] * (column + 1 - len(cells))
                cells[column] = value
        yield number, cells


def _settled(row: Row) -> Row:
    odd = {name: cell for name, cell in row.cells.items() if isinstance(cell, _Odd)}
    fault = next((f"its {name} {cell.why}" for name, cell in odd.items() if cell.text is None), None)
    doubts = tuple(f"its {name} {cell.why}" for name, cell in odd.items())
    return replace(row, cells=row.cells | {n: c.text for n, c in odd.items()}, fault=fault, doubts=doubts)


def _lines(values: "Worksheet", formulas: "Worksheet", columns: Columns) -> Iterator[tuple[int, list[object]]]:
    """The rows that hold a value, as wide as the header. Formatting can reach the last row and column of a sheet."""
    for sheet in (values, formulas):
        sheet.reset_dimensions()  # type: ignore[attr-defined]
    header = columns.header(values.iter_rows(max_row=HEADER_WITHIN, values_only=True))
    width = max((place for place, cell in enumerate(header, 1) if not is_empty(cell)), default=1)
    both = zip(values.iter_rows(max_col=width), formulas.iter_rows(max_col=width), strict=True)
    for number, (shown, sources) in enumerate(both, 1):
        if any(cell.value is not None for cell in sources):
            yield number, list(map(_shown, shown, sources))


def workbook_rows(file: Path, columns: Columns, sheet: str | None) -> Iterator[Row]:
    with closing(_open(file, data_only=True)) as values, closing(_open(file)) as formulas:
        try:
            title = _sheet(values, columns, sheet, file)
            lines = _filled(_lines(values[title], formulas[title], columns), _merged(values[title]))
            yield from map(_settled, columns.under_header(lines, file))
        except (zipfile.BadZipFile, SyntaxError) as error:
            raise InputError(f"{file} cannot be read as a workbook: {error}") from None
