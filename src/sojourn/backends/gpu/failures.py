"""Noticing that the card has failed, and clearing up after it."""

from __future__ import annotations

import contextlib
import logging

import numpy as np

from sojourn.backends.gpu import card as cards
from sojourn.backends.protocol import Backend
from sojourn.errors import ModelError, SojournError
from sojourn.models.rows import Rows

_SAMPLE = 1000  # rewards, from which to take their usual size


def audit(rows: Rows, card: Backend, host: Backend) -> None:
    """Raise unless every operation on which a bound rests gives what the CPU gives, in every state."""
    scale = float(np.clip(np.median(abs(rows.r[:: rows.n_pairs // _SAMPLE + 1])) or 1.0, 1e-100, 1e100))
    v = np.random.default_rng(0).uniform(-scale, scale, rows.n_states)
    expected, there = host.greedy(v).values, card.upload(v)
    allowed = 4 * (rows.roundoff * (abs(expected) + 4 * scale) + rows.slack)
    sweep, (advantages, slack) = card.greedy(there), card.advantages(there, card.zeros())
    values = card.download(sweep.values)
    earned = card.download(card.r[sweep.policy] + card.propagate(sweep.policy, there))
    refined = card.download(advantages[sweep.policy]) + v
    agreed = (
        all((abs(each - expected) <= allowed).all() for each in (values, earned))
        and (abs(refined - expected) <= allowed + slack).all()
        and (sweep.low, sweep.high) == host.extremes(values - v)
        and card.extremes(there) == host.extremes(v)
    )
    if not agreed:
        raise RuntimeError("its sweep differs from the CPU's")


def is_from_cupy(error: Exception) -> bool:
    """Its memory pool, driver and compiler raise kinds that have no common base."""
    return type(error).__module__.partition(".")[0] in ("cupy", "cupy_backends")


def refusal_for(error: Exception) -> ModelError:
    what = "ran out of memory" if isinstance(error, MemoryError) else "failed"
    return ModelError(f"The GPU {what} during the solve: {cards.cause_of(error)}. Give device='cpu'.")


def note(error: Exception, carrying_on: bool) -> None:
    """After a fault, as opposed to a model that was too much for it, "auto" leaves the card alone."""
    if not isinstance(error, SojournError | MemoryError):
        cards.shun()
        if carrying_on:
            logging.getLogger("sojourn").warning("The GPU failed, so the CPU takes over: %s.", cards.cause_of(error))


def release() -> None:
    """Give back the memory of a solve that failed."""
    for card in list(cards.started.values()):
        card.evict(keep=[])
        with contextlib.suppress(RuntimeError):  # after a fault, every call to the driver raises
            card.cupy.get_default_memory_pool().free_all_blocks()
