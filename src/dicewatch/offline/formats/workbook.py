"""A sheet of an Excel workbook."""

import io
import zipfile
from collections.abc import Iterator
from functools import partial
from itertools import islice

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, CellError, SheetTypeEnum

from dicewatch.errors import DicewatchError
from dicewatch.events.fields import shown
from dicewatch.offline.formats.header import (
    MAX_ROWS_ABOVE_HEADER,
    find_header,
    has_dice,
    is_complete,
    match_columns,
)
from dicewatch.offline.formats.parsed import BATCH_ROWS, Job, ReadOptions
from dicewatch.offline.formats.records import read_records
from dicewatch.offline.formats.source import Source
from dicewatch.printable import printable

MAX_UNPACKED_BYTES = 1 << 30


def workbook_jobs(source: Source, options: ReadOptions) -> Iterator[Job]:
    file = io.BytesIO(source.rewind().read())
    try:
        if zipfile.is_zipfile(file):
            with zipfile.ZipFile(file) as archive:
                if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                    raise DicewatchError("the workbook unpacks to over 1 GiB: save it as CSV")
                if not any(name.endswith((".xml", ".rels")) for name in archive.namelist()):
                    raise DicewatchError("it is a zip archive: unpack it first")
        file.seek(0)
        sheet = _choose_sheet(CalamineWorkbook.from_filelike(file), options)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise DicewatchError(f"cannot be read as a workbook: {printable(str(error))}") from None
    top = _top_rows(sheet)
    index, header = find_header(top, options.dialect)
    records = islice(enumerate(_rows(sheet), 1), index + 1, None)
    while batch := list(islice(records, BATCH_ROWS)):
        yield partial(read_records, batch, header, len(top[index]), options)


def _choose_sheet(book: CalamineWorkbook, options: ReadOptions) -> CalamineSheet:
    load = partial(book.get_sheet_by_name, load_merged_cells=False)
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if options.sheet is not None:
        if options.sheet not in names:
            raise DicewatchError(f"no sheet is named {shown(options.sheet)} (found {_listed(names)})")
        return load(options.sheet)
    if not names:
        raise DicewatchError("the workbook has no sheet of cells")
    with_rolls: list[CalamineSheet] = []
    for holds_rolls in (is_complete, has_dice):
        with_rolls = with_rolls or [
            sheet
            for sheet in map(load, names)
            if any(holds_rolls(match_columns(row, options.dialect)) for row in _top_rows(sheet))
        ]
    if len(with_rolls) > 1:
        found = _listed([sheet.name for sheet in with_rolls])
        raise DicewatchError(f"several sheets hold rolls ({found}): choose one with --sheet")
    return with_rolls[0] if with_rolls else load(names[0])


def _listed(names: list[str]) -> str:
    return ", ".join(map(shown, names))


def _top_rows(sheet: CalamineSheet) -> list[list[str]]:
    return list(islice(_rows(sheet), MAX_ROWS_ABOVE_HEADER + 1))


def _rows(sheet: CalamineSheet) -> Iterator[list[str]]:
    """From the sheet's first row, empty or not."""
    for row in sheet.iter_rows(preserve_errors=True) if sheet.height else ():
        yield list(map(_text, row))


def _text(cell: object) -> str:
    if isinstance(cell, CellError):
        return cell.value
    if isinstance(cell, int | float) and abs(cell) >= 2**53:
        return f"{cell:.16E}"  # its last digits are lost, so it is no id
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
