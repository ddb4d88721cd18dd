"""Whether a shard can replay its log from its snapshot, and where it goes on if not. No I/O."""

from typing import NamedTuple

from dicewatch.detection.detector import DETECTOR_VERSION
from dicewatch.stream.stored.checkpoints import ShardCheckpoint
from dicewatch.stream.worker.losses import Losses

_EFFECT = ". Its gamblers go back to their last snapshot, and segments and alerts open since may never end"


class Log(NamedTuple):
    """The shard's partition of the routed topic, as it is now."""

    where: str
    topic_id: str
    first: int
    end: int


class Replay(NamedTuple):
    """Nothing is missing: read from the snapshot's offset, in silence up to the checkpoint's."""

    offset: int


class BeginAt(NamedTuple):
    """A loss was accepted: go on from here, with nothing to replay."""

    offset: int


def plan(stored: ShardCheckpoint, has_snapshot: bool, log: Log, losses: Losses) -> Replay | BeginAt:
    """Raises GapError."""
    needed = stored.snapshot_position if has_snapshot else stored.position
    lost = f"{log.where} has lost the rolls from offset {needed} on, which {losses.worker} needs"
    if stored.routed_topic_id != log.topic_id:
        losses.require_accepted("made again", f"{lost}: the topic was made again{_EFFECT}")
        return BeginAt(log.first)
    if (cut := losses.cut_at(log.where, stored.position, log.end, _EFFECT)) is not None:
        return BeginAt(max(cut, log.first))
    if needed < log.first:
        losses.require_accepted("deleted", f"{lost}: it now starts at {log.first}{_EFFECT}")
    if needed < log.first or not has_snapshot:
        # An entry whose outputs are partly committed is not said again.
        return BeginAt(max(stored.position + bool(stored.outputs_ahead), log.first))
    if stored.detector_version != DETECTOR_VERSION and (needed < stored.position or stored.outputs_ahead):
        losses.require_accepted(
            f"version {DETECTOR_VERSION}",
            f"{losses.worker} was not stopped cleanly under detector version {stored.detector_version}, and"
            f" version {DETECTOR_VERSION} may read {log.where} from offset {needed} on otherwise. Run the earlier"
            " release once and stop it with SIGTERM, or accept that messages may be lost or repeated",
        )
    return Replay(needed)
