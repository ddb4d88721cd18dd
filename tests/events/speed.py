"""CPU time from a slice of messages to checked columns, in nanoseconds an event: `python -m tests.events.speed`."""

import random
import time

import numpy as np
from msgspec.json import encode

from dicewatch.events.columns import Ragged
from dicewatch.events.dialect import Dialect
from dicewatch.events.messages import format_time
from dicewatch.events.reader import EventReader

EVENTS, RUNS = 6000, 25
NESTED = {"table_id": "header.table", "ts": "header.at", "seq": "header.seq"}
NESTED |= {"gambler_id": "body.card", "faces": "body.dice"}


def one_percent_bad(events):
    """Half of those have a face too many, and half are cut short."""
    return [
        encode(event) if n % 100 else encode(event)[:-9] if n % 200 else encode(event | {dice: bad})
        for n, event in enumerate(events, 1)
        for dice, bad in [("face", 7) if "face" in event else ("faces", [7, 7])]
    ]


def cases():
    """By name: the messages, and the feed's names."""
    chance, plain, documented, nested = random.Random(1), [], [], []
    for n in range(EVENTS):
        table, gambler, moment = f"T{n % 256}", f"g-{chance.randrange(10_000)}", 1_798_906_835_120 + n
        faces, common = chance.choices(range(1, 7), k=2), {"table_id": table, "gambler_id": gambler}
        plain.append(common | {"face": faces[0], "ts": moment, "seq": 1000 + n})
        documented.append(common | {"faces": faces, "ts": format_time(moment), "seq": 1000 + n})
        header = {"table": table, "at": format_time(moment), "seq": 1000 + n}
        nested.append({"header": header, "body": {"card": gambler, "dice": faces}})
    unrated = [event | {"gambler_id": None} if chance.random() < 0.4 else event for event in documented]
    numbered = [event | {"gambler_id": chance.randrange(10**5)} for event in plain]
    return {
        "plain": (list(map(encode, plain)), {}),
        "documented": (list(map(encode, documented)), {}),
        "plain, 1% bad": (one_percent_bad(plain), {}),
        "documented, 1% bad": (one_percent_bad(documented), {}),
        "documented, 40% unrated": (list(map(encode, unrated)), {}),
        "plain, numbers as ids": (list(map(encode, numbered)), {}),
        "one event alone": ([encode(documented[0])], {}),
        "nested": (list(map(encode, nested)), NESTED),
    }


if __name__ == "__main__":
    for name, (values, names) in cases().items():
        reader, payloads, spent = EventReader(Dialect(names=names)), Ragged.of_bytes(values), []
        for _ in range(RUNS):
            start = time.process_time_ns()
            reader.read(payloads, np.zeros(len(values), np.int64))
            spent.append(time.process_time_ns() - start)
        print(f"{name:24} {min(spent) / len(values):8.0f}")
