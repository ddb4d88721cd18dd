"""Decoding and filtering of a sequence that arrives piece by piece."""

import numpy as np

from dicewatch.compiling import borrowing
from dicewatch.markov import checks
from dicewatch.markov.alphabet import Labelled
from dicewatch.markov.arrays import Floats, Indices, Integers, Width, width_of
from dicewatch.markov.checks import ImpossibleSequenceError, MarkovError
from dicewatch.markov.filtering import Forecast, advance
from dicewatch.markov.fixed_lag import PENDING, Slots, flush, new_slots, push
from dicewatch.markov.hmm import HMM
from dicewatch.markov.viterbi import LogTables, new_workspace

MAX_LAG = 10_000_000


class StreamingDecoder:
    """Decides each symbol's state once all surviving paths agree on it, and `lag` symbols later at most.

    Memory is fixed by the lag. How the sequence is cut into pieces makes no difference. A symbol that no
    surviving path can emit raises ImpossibleSequenceError; with `restart`, a new chain begins at it instead.
    """

    def __init__(self, model: HMM, lag: int = 64, *, restart: bool = False) -> None:
        lag = checks.whole_number("lag", lag)
        if lag > MAX_LAG:
            raise MarkovError(f"lag is {lag}, more than {MAX_LAG}")
        self._model = model
        self._log_tables = model._inference.log_tables
        self._slot = new_slots(1, model.n_states, lag)
        self._work = new_workspace(model.n_states)
        self._may_refuse = not restart and not model.emission.all()
        self.forced = 0  # decisions taken at the lag, which may differ from offline Viterbi's
        self.restarts = 0

    @property
    def pending(self) -> int:
        """Symbols fed and not yet decided."""
        return int(self._slot.cursors[0, PENDING])

    def feed(self, symbols: Labelled) -> Labelled:
        """Returns the states newly decided, oldest first. After an error, nothing of this piece was taken."""
        piece = self._model._symbols.encode("symbols", symbols)
        scores, ring, cursors = self._slot
        slot = Slots(scores.copy(), ring.copy(), cursors.copy()) if self._may_refuse else self._slot
        decided = np.empty(self.pending + len(piece), np.int64)
        count, forced, restarts, at = _push_all(
            width_of(self._model.n_states), self._log_tables, slot, self._work, piece, decided
        )
        if restarts and self._may_refuse:
            label = self._model.symbols[piece[at]]
            raise ImpossibleSequenceError(f"symbols[{at}] is {label!r}, which no surviving path can emit")
        self._slot = slot
        self.forced += forced
        self.restarts += restarts
        return self._model._states.decode(decided[:count])

    def finish(self) -> Labelled:
        """Returns the states still undecided. The next symbol begins a new sequence."""
        decided = np.empty(self.pending, np.int64)
        flush(self._model.n_states, self._slot, self._work, 0, decided)
        return self._model._states.decode(decided)


class StreamingFilter:
    """`HMM.filter` and `HMM.next_symbol` piece by piece, in constant memory."""

    def __init__(self, model: HMM) -> None:
        self._model = model
        self._forecast = Forecast.begin(model._inference)

    @property
    def log_likelihood(self) -> float:
        """Of all the symbols so far."""
        return self._forecast.log_likelihood

    def feed(self, symbols: Labelled) -> Floats:
        """P(state | symbols so far), a row for each symbol. After an error, nothing of this piece was taken."""
        rows, self._forecast = advance(self._model._inference, self._forecast, self._model._one(symbols))
        return rows

    def next_symbol(self) -> Floats:
        """The probability of each symbol to come next."""
        return self._forecast.next_symbol(self._model.emission)


@borrowing
def _push_all(
    width: Width,
    logs: LogTables,
    slots: Slots,
    work: Floats,
    symbols: Indices,
    decided: Integers,
) -> tuple[int, int, int, int]:
    """Returns the numbers of decisions, of forced ones and of restarts, and where the first restart was."""
    total = total_forced = restarts = first_restart = 0
    for at in range(len(symbols)):
        symbol, rest = symbols[at], decided[total:]
        count, forced, restarted = push(len(width), logs, slots, work, 0, symbol, rest)
        total += count
        total_forced += forced
        first_restart = first_restart if restarts else at
        restarts += restarted
    return total, total_forced, restarts, first_restart
