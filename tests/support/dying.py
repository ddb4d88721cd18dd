"""`python dying.py WORKER STEP COUNT run`: a daemon that is killed at that step of a worker's COUNTth transaction."""

import asyncio
import os
import signal
import sys

from aiokafka import AIOKafkaProducer

from dicewatch.cli.main import main

STEPS = ("first-send", "all-sent", "committing", "committed")


def arm(worker, fatal_step, count):
    send, commit = AIOKafkaProducer.send, AIOKafkaProducer.commit_transaction

    def passing(producer, step):
        nonlocal count
        transactional_id = producer._txn_manager and producer._txn_manager.transactional_id
        if step == fatal_step and worker in (transactional_id or ""):
            count -= 1
            if count == 0:
                os.kill(os.getpid(), signal.SIGKILL)

    async def dying_send(producer, *arguments, **options):
        sent = await send(producer, *arguments, **options)
        if fatal_step == "first-send":
            await sent
            passing(producer, "first-send")
        return sent

    async def dying_commit(producer):
        passing(producer, "all-sent")
        committing = asyncio.ensure_future(commit(producer))
        await asyncio.sleep(0.0005)
        passing(producer, "committing")
        await committing
        passing(producer, "committed")

    AIOKafkaProducer.send, AIOKafkaProducer.commit_transaction = dying_send, dying_commit


if __name__ == "__main__":
    arm(sys.argv.pop(1), sys.argv.pop(1), int(sys.argv.pop(1)))
    sys.exit(main())
