"""All of a detector's state that is not in arrays."""

from msgspec import Struct

from dicewatch.detection.alerts.messages import Dossier
from dicewatch.detection.model import Model
from dicewatch.detection.rules import Rules
from dicewatch.detection.snapshot.parts import Size
from dicewatch.events.messages import Segment


class Header(Struct):
    rules: Rules
    model: Model
    version: int
    segments: dict[int, Segment]
    dossiers: dict[int, Dossier]
    n_gamblers: Size
    n_slots: Size
    n_tables: Size
    n_places: Size
