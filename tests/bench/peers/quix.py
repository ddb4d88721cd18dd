"""The job in Quix Streams: `python -m tests.bench.peers.quix BOOTSTRAP APP STATE_DIR`, one process a core."""

import gc
import sys
from datetime import datetime
from time import monotonic

from quixstreams import Application
from quixstreams.state.rocksdb import RocksDBOptions

from tests.bench.peers.viterbi import roll


def main(bootstrap, name, state_dir):
    def commit_soon():
        """Marks end a backlog: keep the commit interval's idle tail out of the time. No public call does."""
        checkpoint = app._processing_context.checkpoint
        soon = monotonic() - checkpoint._created_at + 0.05
        checkpoint._commit_interval = min(checkpoint._commit_interval, soon)

    def slim(event):
        if event["gambler_id"][0] == "m":
            commit_soon()
        if "face" in event:
            return event["gambler_id"], event["table_id"], [event["face"]], event["ts"]
        time = round(1000 * datetime.fromisoformat(event["ts"]).timestamp())
        return event["gambler_id"], event["table_id"], event["faces"], time

    def decode(event, state):
        gambler, table, faces, time = event
        if gambler[0] == "m":
            commit_soon()
        found, visit = [], state.get("visit")
        for face in faces:
            visit = roll(visit, face, time, found)
        state.set("visit", visit)
        for segment in found:
            segment.update(gambler_id=gambler, table_ids=[table])
        return found

    app = Application(
        broker_address=bootstrap,
        consumer_group=name,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=1,
        consumer_poll_timeout=0.02,
        state_dir=state_dir,
        rocksdb_options=RocksDBOptions(use_fsync=False),  # the changelog is what makes state durable
        consumer_extra_config={
            "heartbeat.interval.ms": 200,
            "fetch.wait.max.ms": 20,
            "fetch.queue.backoff.ms": 10,
        },
        producer_extra_config={"linger.ms": 50},
        loglevel="WARNING",
    )
    rolls = app.dataframe(app.topic(f"rolls-{name}")).apply(slim)
    by_gambler = rolls.group_by(lambda event: event[0], name="gambler")
    by_gambler.apply(decode, stateful=True, expand=True).to_topic(app.topic(f"{name}.segments"))
    gc.disable()
    app.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
