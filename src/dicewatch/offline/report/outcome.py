"""What a scan found, as the terminal and the page both put it."""

from dicewatch.events.messages import Alert
from dicewatch.offline.roll_file import RollFile
from dicewatch.offline.scan import Digest
from dicewatch.wording import counted


def standing(digest: Digest, subject: str | None = None) -> list[Alert]:
    """The alerts that were not withdrawn; with a `subject`, those of gamblers or of tables alone."""
    return [alert for alert in digest.alerts if not alert.withdrawn and subject in (None, alert.subject)]


def withdrawn(digest: Digest) -> list[Alert]:
    return [alert for alert in digest.alerts if alert.withdrawn]


def totals(file: RollFile, digest: Digest) -> str:
    left_out = {"bad row": file.bad_rows, "resend": file.resends, "void throw": file.voids}
    omissions = ", ".join(counted(number, noun) for noun, number in left_out.items() if number)
    found = f"{counted(len(standing(digest)), 'alert')}, {counted(digest.n_segments, 'segment')}"
    return f"{counted(file.rolls, 'roll')}: {found}." + (f" Left out: {omissions}." if omissions else "")
