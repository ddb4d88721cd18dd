"""Files of rolls for tests: writing them, reading them back, and running the commands on them."""

import os
import subprocess
import sys
import zipfile
from datetime import datetime, timedelta
from xml.sax.saxutils import escape

import numpy as np

from dicewatch.events.dialect import Dialect
from dicewatch.offline.opening import open_rolls

NOON = 1_798_891_200_000  # 2027-01-02T12:00:00Z
HEADER = "table_id,gambler_id,face,ts"


def rows_of(events):
    """(table, gambler, faces counted from 1, time)."""
    return [
        (events.tables.text(i), events.gamblers.text(i), [face + 1 for face in events.faces[i]], time)
        for i, time in enumerate(events.times.tolist())
    ]


def read_rows(path, content=None, dialect=None, **options):
    """The rolls as the detector would get them. Bad rows go to standard error."""
    if content is not None:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    with open_rolls(str(path), dialect or Dialect(), **options) as file:
        return file.process("reading", lambda batches: [row for batch in batches for row in rows_of(batch)])


def complaints(capsys):
    """What was said on standard error, without the file's name."""
    return [line.split(": ", 2)[2] for line in capsys.readouterr().err.splitlines()]


def dicewatch(*words, stdin=None, flags=(), **variables):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("DICEWATCH_")}
    command = [sys.executable, *flags, "-m", "dicewatch", *map(str, words)]
    return subprocess.run(
        command, input=stdin, capture_output=True, encoding="utf-8", env=environment | variables, check=False
    )


def swappers_faces(seed, gamblers, rolls, swappers, swap_in=0.05, swap_out=0.05):
    """[gambler, roll], counted from 1. The first `swappers` swap in a die with six at 1/2."""
    random = np.random.default_rng(seed)
    faces = random.integers(1, 7, (gamblers, rolls))
    loaded = random.random(swappers) < 0.05
    for roll in range(rolls):
        faces[:swappers, roll][loaded & (random.random(swappers) < 0.4)] = 6
        loaded = loaded ^ (random.random(swappers) < np.where(loaded, swap_out, swap_in))
    return faces


def floor_csv(faces):
    """Everybody rolls once a second, and changes table every 50 rolls."""
    lines = (
        f"T{(gambler + roll // 50) % 7},g{gambler},{face},{NOON + 1000 * roll}\n"
        for roll, turn in enumerate(faces.T.tolist())
        for gambler, face in enumerate(turn)
    )
    return f"{HEADER}\n{''.join(lines)}"


def write_workbook(path, sheets):
    """`sheets` maps names to rows of text, numbers, datetimes and None."""
    main = 'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    relation = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    package = 'xmlns="http://schemas.openxmlformats.org/package/2006/relationships"'
    listed = "".join(f'<sheet name="{name}" sheetId="{i}" r:id="s{i}"/>' for i, name in enumerate(sheets, 1))
    targets = "".join(
        f'<Relationship Id="s{i}" Type="{relation}/worksheet" Target="worksheets/{i}.xml"/>'
        for i in range(1, len(sheets) + 1)
    )
    book = f'<Relationship Id="b" Type="{relation}/officeDocument" Target="xl/workbook.xml"/>'
    parts = {
        "_rels/.rels": f"<Relationships {package}>{book}</Relationships>",
        "xl/workbook.xml": f'<workbook {main} xmlns:r="{relation}"><sheets>{listed}</sheets></workbook>',
        "xl/_rels/workbook.xml.rels": f"<Relationships {package}>{targets}</Relationships>",
        "xl/styles.xml": f'<styleSheet {main}><cellXfs><xf numFmtId="0"/><xf numFmtId="22"/></cellXfs>'
        "</styleSheet>",
    }
    for i, rows in enumerate(sheets.values(), 1):
        data = "".join(
            f'<row r="{n}">{"".join(_cell(f"{chr(65 + c)}{n}", cell) for c, cell in enumerate(row))}</row>'
            for n, row in enumerate(rows, 1)
        )
        parts[f"xl/worksheets/{i}.xml"] = f"<worksheet {main}><sheetData>{data}</sheetData></worksheet>"
    with zipfile.ZipFile(path, "w") as archive:
        for name, xml in parts.items():
            archive.writestr(name, xml)


def _cell(place, value):
    if value == "#N/A":
        return f'<c r="{place}" t="e"><v>{value}</v></c>'
    if isinstance(value, str):
        return f'<c r="{place}" t="inlineStr"><is><t>{escape(value)}</t></is></c>'
    if isinstance(value, datetime):
        return f'<c r="{place}" s="1"><v>{(value - datetime(1899, 12, 30)) / timedelta(days=1)}</v></c>'
    return "" if value is None else f'<c r="{place}"><v>{value}</v></c>'
