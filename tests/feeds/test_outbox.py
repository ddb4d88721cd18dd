import random

import pytest

from dicewatch.feeds.outbox import Message, Note, Outbox, read_note
from tests.support.samples import alert


@pytest.mark.parametrize("seed", range(100))
def test_through_refusals_and_restarts_each_subject_gets_every_message_in_order(seed):
    chance = random.Random(seed)
    topic = [Message(offset, alert(chance.choice("abcd")), b"") for offset in range(40)]
    outbox, delivered = Outbox(0, Note()), []
    while outbox.position < len(topic) or outbox.queues:
        step = chance.random()
        if step < 0.1:
            offset, note = outbox.to_commit()
            outbox = Outbox(offset, read_note(note))
        elif step < 0.6 and outbox.position < len(topic):
            outbox.note_read(outbox.position)
            outbox.add(topic[outbox.position - 1])
        elif outbox.queues:
            queue = chance.choice(list(outbox.queues.values()))
            if queue.messages[0].alert.gambler_id != "a" or chance.random() < 0.2:
                delivered.append(queue.messages[0].offset)
                outbox.delivered(queue)
    first_arrivals = [topic[offset] for offset in dict.fromkeys(delivered)]
    assert sorted(first_arrivals, key=subject) == sorted(topic, key=subject)
    assert outbox.to_commit() == (len(topic), "")


def subject(message):
    return message.alert.gambler_id


def test_a_note_too_long_for_the_broker_is_left_out_and_costs_only_repeats():
    outbox = Outbox(0, Note())
    for offset in range(1000):
        outbox.note_read(offset)
        outbox.add(Message(offset, alert(f"g-{offset}"), b""))
    assert outbox.to_commit() == (0, "")
