import io

from dicewatch.offline.progress import Progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_terminal_gets_a_bar_that_gives_way_to_notes_and_is_not_flooded(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("sys.stderr", terminal := Terminal())
    monkeypatch.setattr("dicewatch.offline.progress._TERMINAL_PAUSE", 0)
    progress = Progress("f", "line")
    progress.show("scanning", 0.25)
    assert "scanning" in terminal.getvalue()
    assert "25%" in terminal.getvalue()
    for line in range(1000):
        progress.bad_row(line, "bad")
    notes = terminal.getvalue().rpartition("\x1b[2K")[2].splitlines()
    assert notes[0] == "dicewatch: f: line 0: bad"
    assert len(notes) == 31
    assert "2>FILE" in notes[-1]
