import random

import pytest

from dicewatch.errors import DicewatchError
from dicewatch.offline import uniform
from dicewatch.offline.lines import Chunk
from dicewatch.offline.uniform import Form, read_uniform
from tests.support.roll_files import NOON, complaints, read_rows

FORM = Form([b"<", b",", b">\n"], [False, True], b",")
LAYOUTS = {
    "CSV": ("table_id,gambler_id,face,ts,seq\n", "T1,00{n},{face},{ts},{n}\n"),
    "CSV, spaces and CRLF": ("gambler_id;note;ts;face\r\n", "g {n}; a,b;2027-01-02 10:00:0{n};{face}\r\n"),
    "JSON": ("", '{{"table_id":"T1","gambler_id":"g:{n}","face":{face},"ts":{ts},"seq":{n}}}\n'),
    "JSON, spaces and CRLF": ("", '{{"x": 1, "gambler_id": {n}, "face": {face}, "ts": "{ts}"}}\r\n'),
}
DAMAGE = ["", "", *' \t\r\n"\\,;:-.079e{}\0é', "null", "9" * 20, '"face":2,', "\\u0041"]


@pytest.fixture(autouse=True)
def _few_lines_suffice(monkeypatch):
    monkeypatch.setattr(uniform, "FEWEST_LINES", 1)


def test_values_become_columns():
    columns = read_uniform(Chunk(b"<a b,0>\n<,999999999999999>\n", 1), FORM)
    assert [column.to_pylist() for column in columns] == [["a b", ""], [0, 10**15 - 1]]


@pytest.mark.parametrize(
    "line", ["", "<a", "<a,>", "<a,01>", "<a,-1>", f"<a,{10**15}>", "<é,1>", "<a,1> ", f"<{'a' * 5000},1>"]
)
def test_one_odd_line_is_refused(line):
    assert read_uniform(Chunk(f"<a,1>\n{line}\n".encode(), 1), FORM) is None


@pytest.mark.parametrize(("header", "line"), LAYOUTS.values(), ids=LAYOUTS)
def test_the_fast_path_changes_no_row_and_no_complaint(path, capsys, monkeypatch, header, line):
    fits, split = [], uniform._split
    monkeypatch.setattr(uniform, "_split", lambda *arrays: fits.append(split(*arrays)) or fits[-1])

    def outcome(content, fewest_lines):
        monkeypatch.setattr(uniform, "FEWEST_LINES", fewest_lines)
        try:
            return read_rows(path, content), complaints(capsys)
        except DicewatchError as error:
            return str(error), complaints(capsys)

    lines = [line.format(n=n, face=n + 1, ts=NOON + n) for n in range(3)]
    assert len(outcome(header + "".join(lines), 1)[0]) == 3
    assert fits == [True]
    chance = random.Random(1)
    for _ in range(250):
        start, length, damage = chance.randrange(len(lines[0])), chance.randrange(3), chance.choice(DAMAGE)
        damaged = chance.choice([{0}, {1}, {2}, {0, 1, 2}])
        content = header + "".join(
            text[:start] + damage + text[start + length :] if n in damaged else text
            for n, text in enumerate(lines)
        )
        assert outcome(content, 1) == outcome(content, 100), content
