"""What a solve on the card would take, in memory and in time. Nothing here imports CuPy unless the card may pay."""

from __future__ import annotations

from typing import Any

import numpy as np

from sojourn.backends.gpu import card as cards
from sojourn.backends.gpu.card import STATE, Card, NoCard, open_card
from sojourn.backends.gpu.launcher import FLOAT
from sojourn.errors import ModelError
from sojourn.kernels.arrays import Array
from sojourn.kernels.threads import thread_count
from sojourn.models.rows import Rows

_STATE_VECTORS = 24  # that a solve holds at once, at most
_PAIR_VECTORS = 4  # and those over pairs, besides the rewards

# Round figures, each on the side of the CPU. Rates are in bytes a second.
_START = 4.0  # seconds to import CuPy, start the card and compile
_SOLVE = 5e-3  # seconds of launches and waits in any solve
_SWEEP = 1e-4  # and more for each sweep
_CORE_RATE, _HOST_RATE = 8e9, 8e10
_BUS_RATE = 8e9
_CARD_RATE = 5e11
_MARGIN = 1.5  # how much faster the card must promise to be
_AUDIT_SWEEPS, _AUDIT_PER_STATE = 2, 1e-7  # on the CPU, and seconds more, to check the card after an upload


def _arrays(rows: Rows) -> list[tuple[Array, np.dtype[Any]]]:
    """What every solve needs on the card, with its type there."""
    index = rows.indptr.dtype
    return [(rows.offsets, index), (rows.indptr, index), (rows.indices, STATE), (rows.p, FLOAT), (rows.r, FLOAT)]


def _refining_arrays(rows: Rows) -> list[tuple[Array, np.dtype[Any]]]:
    """What twice the precision needs besides."""
    return [(array, FLOAT) for array in (rows.given, rows.rewards) if array is not None and array is not rows.p]


def _size(arrays: list[tuple[Array, np.dtype[Any]]], card: Card | None = None) -> int:
    """Of those that are not yet on the card."""
    return sum(len(array) * dtype.itemsize for array, dtype in arrays if card is None or not card.holds(array))


def needed_bytes(rows: Rows) -> int:
    """The most that a solve takes: the model, one policy's rows and the vectors."""
    chain = min(rows.n_entries, rows.n_states * rows.longest) if rows.n_pairs > rows.n_states else 0
    vectors = _STATE_VECTORS * rows.n_states + _PAIR_VECTORS * rows.n_pairs
    return _size(_arrays(rows) + _refining_arrays(rows)) + 12 * chain + 8 * vectors


def make_room(card: Card, rows: Rows) -> None:
    """Evict other models if this one needs their place, and refuse it if even that is too little."""
    arrays, needed = _arrays(rows) + _refining_arrays(rows), needed_bytes(rows)
    there = _size(arrays) - _size(arrays, card)
    if needed > there + card.free_bytes():
        card.evict(keep=(array for array, _ in arrays))
        if needed > (free := there + card.free_bytes()):
            raise ModelError(
                f"The model needs {needed / 1e9:.3g} GB on the GPU, which has {free / 1e9:.3g} GB free. "
                "Give device='cpu', or 'mpi' to spread it over several machines."
            )
    if rows.n_states > np.iinfo(STATE).max:
        raise ModelError(f"The model has {rows.n_states:,} states, and a GPU numbers at most 2^31. Give device='mpi'.")


def typical_sweeps(rows: Rows) -> float:
    """The work of a quick solve, in passes over all the rows. With many actions the CPU skips most."""
    return 3 + 60 * rows.n_states / rows.n_pairs


def _pays(rows: Rows, sweeps: float, results: int, card: Card | None) -> bool:
    """`results` is how many vectors of values come back, each with its policy."""
    swept = sweeps * _size(_arrays(rows))
    on_host = swept / min(thread_count() * _CORE_RATE, _HOST_RATE)
    moved = _size(_arrays(rows) + _refining_arrays(rows), card) + 16 * results * rows.n_states
    on_card = (card is None) * _START + _SOLVE + sweeps * _SWEEP + moved / _BUS_RATE + swept / _CARD_RATE
    if card is None or not card.holds(rows.indices):
        on_card += _AUDIT_SWEEPS * on_host / sweeps + _AUDIT_PER_STATE * rows.n_states
    return _MARGIN * on_card < on_host


def worth_taking(rows: Rows, sweeps: float, results: int) -> bool:
    """Whether there is a card that is clearly faster and has room. Once none was to be had, it is not sought again."""
    if cards.shunned or not sweeps or not _pays(rows, sweeps, results, next(iter(cards.started.values()), None)):
        return False
    try:
        make_room(open_card(), rows)
    except (ModelError, RuntimeError) as error:  # the driver's errors are RuntimeErrors
        if isinstance(error, NoCard | RuntimeError):
            cards.shun()
        return False
    return True
