"""The state of table evidence as arrays: a header, the ids, and each table's rows."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from msgspec import Struct

from dicewatch.detection.evidence.mixture import tables_mixture
from dicewatch.detection.evidence.throw_members import MOST_DICE
from dicewatch.detection.rules import Rules
from dicewatch.detection.snapshot.chunks import ChunkReader, write_chunks
from dicewatch.detection.snapshot.parts import Size, header_arrays, id_arrays, read_header, read_ids
from dicewatch.detection.snapshot.validation import check_evidence, check_rules, require, within
from dicewatch.detection.tables.alerts import TableDossier
from dicewatch.detection.tables.arrays import NO_OUTCOME, THROWER_FIELDS, TableArrays
from dicewatch.events.dictionary import DictionaryEncoder


class TablesState(NamedTuple):
    rules: Rules
    max_tables: int
    live: dict[str, TableDossier]
    names: DictionaryEncoder
    throwers: DictionaryEncoder
    arrays: TableArrays


class _Header(Struct):
    rules: Rules
    max_tables: Size
    live: dict[str, TableDossier]
    n_tables: Size
    n_throwers: Size


def write_snapshot(state: TablesState) -> Iterator[bytes]:
    header = _Header(state.rules, state.max_tables, state.live, len(state.names), len(state.throwers))
    rows = (array[: header.n_tables] for array in state.arrays.flat())
    return write_chunks([*header_arrays(header), *id_arrays(state.names), *id_arrays(state.throwers), *rows])


def read_snapshot(chunks: Iterable[bytes]) -> TablesState:
    reader = ChunkReader(chunks)
    header = read_header(reader, _Header)
    check_rules(header.rules, header.rules.model)
    names, throwers = read_ids(reader, header.n_tables), read_ids(reader, header.n_throwers)
    mixture = tables_mixture(header.rules.model)
    arrays = TableArrays.empty(mixture).changed(lambda like: reader.read(header.n_tables, like))
    reader.finish()
    for evidence in (arrays.evidence, arrays.without_suspect):
        check_evidence(evidence, mixture, 1)
    within("throwers", arrays.log["thrower"], 0, max(len(throwers) - 1, 0))
    for name in THROWER_FIELDS:
        within("throwers", arrays.tables[name], 0, len(throwers))
    within("throws", arrays.log["n_dice"], 0, MOST_DICE)
    within("throws", arrays.log["outcome"], NO_OUTCOME, max(len(mixture.throws.inverse_fair) - 1, 0))
    within("faces", arrays.log["faces"], 0, header.rules.model.n_faces - 1)
    alerted = arrays.evidence.subjects["alerted"].nonzero()[0].tolist()
    require("alerts", {names.text(code) for code in alerted} == header.live.keys())
    return TablesState(header.rules, header.max_tables, header.live, names, throwers, arrays)
