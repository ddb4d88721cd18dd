"""Phrases that the terminal's table and the report share."""

from dicewatch.detection.rules import Rules
from dicewatch.offline.roll_file import RollFile
from dicewatch.offline.scan import Digest


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def clock(time: str) -> str:
    """A message's time, to the second."""
    return time[:19].replace("T", " ")


def totals(file: RollFile, digest: Digest) -> str:
    left_out = {"bad row": file.bad_rows, "resend": file.resends, "void throw": file.voids}
    omissions = ", ".join(counted(number, noun) for noun, number in left_out.items() if number)
    found = f"{counted(len(digest.alerts), 'alert')}, {counted(digest.n_segments, 'segment')}"
    return f"{counted(file.rolls, 'roll')}: {found}." + (f" Left out: {omissions}." if omissions else "")


def caveat(rules: Rules) -> str:
    return (
        f"Fair dice raise at most one alert in {rules.false_alarm_rolls:,.0f} rolls, on average. "
        "A segment alone is only a suspicion: fair dice yield some."
    )
