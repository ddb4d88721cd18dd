"""Dates and times of day as people and spreadsheets spell them, rewritten as ISO 8601."""

import re
from collections.abc import Iterable

from dicewatch.errors import DicewatchError
from dicewatch.events.fields import shown

DATE_AND_REST = (
    r"^(?:(?i:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    r"(?P<date>[0-9]{1,4}[-/.][0-9]{1,2}[-/.][0-9]{1,4}|[0-9]{8}"
    r"|[0-9]{1,2}[-. ]+[A-Za-z]{3,9}[-., ]+[0-9]{2,4}"
    r"|[A-Za-z]{3,9}\.? +[0-9]{1,2},? +[0-9]{4})"
    r"(?:(?:,? +|[Tt])(?P<rest>.*))?$"
)
_MONTHS = "january february march april may june july august september october november december"
_YEAR_LAST = re.compile(r"([0-9]{1,2})(?:/([0-9]{1,2})/|-([0-9]{1,2})-)([0-9]{2}|[0-9]{4})")
_CLOCK = re.compile(
    r"([0-9]{1,2})(:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?) *(?:([AP])\.?M\.?)? *(Z|UTC|GMT)? *([+-][0-9:]+)?"
)


def order_shown_by(dates: Iterable[str]) -> str | None:
    """`day-first` or `month-first`, if some dates can be read only that way and none only the other."""
    orders = set()
    for date in dates:
        if match := _YEAR_LAST.fullmatch(date):
            first, second = int(match[1]), int(match[2] or match[3])
            if (first > 12) != (second > 12):
                orders.add("day-first" if first > 12 else "month-first")
    return orders.pop() if len(orders) == 1 else None


def iso_date(date: str, order: str | None) -> str:
    """Not checked against the calendar. Raises DicewatchError if it has two readings."""
    parts = [date[:4], date[4:6], date[6:]] if date.isdigit() else re.findall(r"[0-9]+|[a-z]+", date.lower())
    if len(parts) != 3:
        return date
    first, second, third = parts
    if first.isalpha() or second.isalpha():
        name, day = (first, second) if first.isalpha() else (second, first)
        months = [str(number) for number, month in enumerate(_MONTHS.split(), 1) if month.startswith(name)]
        year, month = third, (months or [name])[0]
    elif len(first) == 4:
        year, month, day = parts
    elif len(third) not in (2, 4) or (len(third) == 2 and "-" in date):
        return date  # 27-01-02 has three readings
    else:
        order = order or ("day-first" if "." in date else order_shown_by([date]))
        if order is None and int(first) != int(second) and int(first) <= 12:
            raise DicewatchError(
                f"the date {shown(date)} is ambiguous: add --dates day-first or --dates month-first"
            )
        year, month, day = (third, first, second) if order == "month-first" else (third, second, first)
    return f"{'20' * (len(year) == 2)}{year}-{month:0>2}-{day:0>2}"


def iso_clock(clock: str) -> str:
    """With its leading T. What is not understood stays as it is."""
    match = _CLOCK.fullmatch(clock.upper())
    if not match or (match[3] and int(match[1]) > 12):
        return f"T{clock or '00:00'}"
    hour, rest, half, utc, offset = match.groups()
    hours = int(hour) % 12 + 12 * (half == "P") if half else int(hour)
    return f"T{hours:02}{rest.replace(',', '.')}{offset or ('Z' if utc else '')}"
