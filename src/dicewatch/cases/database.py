"""A scratch SQLite database, on a thread of its own so that no query holds up the stream."""

import asyncio
import sqlite3
import tempfile
from collections.abc import Callable, Coroutine, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial, wraps
from typing import Any, Concatenate

from dicewatch.events.columns import OFFSET_BITS

_VALUES_PER_INSERT = 5000
_MOST_BYTES_IN_MEMORY = 2**27
_TRIMMED_SHARE = 20


def origin(partition: int, offset: int) -> int:
    """A record's place in its topic, as a row id."""
    return (partition << OFFSET_BITS) + offset


def on_its_thread[Store: Database, **Arguments, Result](
    method: Callable[Concatenate[Store, Arguments], Result],
) -> Callable[Concatenate[Store, Arguments], Coroutine[Any, Any, Result]]:
    """Makes a method of a database awaitable. Such methods run one at a time."""

    @wraps(method)
    async def run(store: Store, /, *arguments: Arguments.args, **named: Arguments.kwargs) -> Result:
        job = partial(method, store, *arguments, **named)
        return await asyncio.get_running_loop().run_in_executor(store.thread, job)

    return run


class Database:
    """Its file has no name, so it goes with the process, however that ends."""

    def __init__(self, schema: str, most_bytes: int = 2**62) -> None:
        try:
            tempfile.gettempdir()
            name = ""
        except FileNotFoundError:  # nothing is writable
            name, most_bytes = ":memory:", min(most_bytes, _MOST_BYTES_IN_MEMORY)
            schema = f"PRAGMA temp_store = MEMORY; {schema}"
        self.thread = ThreadPoolExecutor(1, "console")
        self.crowded = False
        """Whether rows were dropped for want of room."""
        self._most_bytes = most_bytes
        self._sql = sqlite3.connect(name, isolation_level=None, check_same_thread=False)
        self._sql.executescript(
            f"PRAGMA page_size = 16384; PRAGMA cache_size = -16000; PRAGMA journal_mode = MEMORY; {schema}"
        )

    def close(self) -> None:
        self._sql.interrupt()
        self.thread.shutdown(cancel_futures=True)
        self._sql.close()

    def _value(self, query: str, *parameters: object) -> Any:
        row = self._sql.execute(query, parameters).fetchone()
        return row and row[0]

    def _insert(self, statement: str, rows: Sequence[Sequence[object]]) -> None:
        """`statement` has `{}` for the values.

        Not `executemany`, which takes the GIL anew for each row, and so crawls beside a busy router.
        """
        most_values = min(self._sql.getlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER), _VALUES_PER_INSERT)
        step = most_values // len(rows[0]) if rows else 1
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            marks = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
            self._sql.execute(statement.format(marks), [value for row in some for value in row])

    def _make_room(self, table: str, age: str) -> None:
        """Drop the oldest rows of a table while the database is too large."""
        used = "SELECT (page_count - freelist_count) * page_size"
        used += " FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
        while self._value(used) > self._most_bytes and (rows := self._value(f"SELECT count(*) FROM {table}")):
            oldest = f"SELECT rowid FROM {table} ORDER BY {age} LIMIT ?"
            self._sql.execute(f"DELETE FROM {table} WHERE rowid IN ({oldest})", [rows // _TRIMMED_SHARE + 1])
            self.crowded = True
