"""Chains made from a chain: a closed part of it, and one that stops or starts afresh where it would leave a part.

Their `p` differs from the truth by a few roundings per entry of the row, which `input_error` allows for.
"""

from __future__ import annotations

import numpy as np

from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats, Ints, gather, starts_of
from sojourn.models.rows import Rows


def chain_rows(indptr: Ints, indices: Ints, p: Floats, wobble: float = 0.0) -> Rows:
    n = len(indptr) - 1
    return Rows(np.arange(n + 1), indptr, indices, p, np.zeros(n), p, wobble=wobble)


def input_error(chain: Rows, off: float | None = None) -> float:
    """The sum over the rows of the relative error of `p`. `off` is that of their sums, if it is known."""
    if off is None:
        off = float(abs(np.add.reduceat(chain.p, chain.indptr[:-1]) - 1).sum())
    return off + (3 * chain.n_entries + 12 * chain.n_states) * UNIT_ROUNDOFF + 2 * chain.n_states * chain.wobble


def _kept(chain: Rows, states: Ints) -> tuple[Ints, Ints, Floats]:
    """The rows of `states`, which are sorted, renumbered. All other states share the next number."""
    if len(states) == chain.n_states:
        return chain.indptr, chain.indices, chain.p
    number = np.full(chain.n_states, len(states), dtype=chain.indices.dtype)
    number[states] = np.arange(len(states))
    indptr, entries = gather(chain.indptr, states)
    return indptr, number[chain.indices[entries]], chain.p[entries]


def closed_part(chain: Rows, states: Ints) -> Rows:
    return chain if len(states) == chain.n_states else chain_rows(*_kept(chain, states), chain.wobble)


def with_exit(chain: Rows, states: Ints, gamma: float = 1.0, restart: Floats | None = None) -> Rows:
    """`states` and one more, last, which is entered on leaving them and with chance 1 - gamma at every step.

    That state stays put, or moves on to `states` by the chances in `restart`.
    """
    n = len(states)
    ends_already = n == chain.n_states - 1 and n not in states[-1:] and (chain.indices[chain.indptr[n] :] == n).all()
    if ends_already and gamma == 1 and restart is None:
        return chain_rows(chain.indptr, chain.indices, chain.p, chain.wobble)
    indptr, indices, p = _kept(chain, states)
    if gamma < 1:
        ends = indptr[1:]
        leaks = (1 - gamma) * np.add.reduceat(p, indptr[:-1])
        indices, p, indptr = (
            np.insert(indices, ends, n),
            np.insert(gamma * p, ends, leaks),
            starts_of(np.diff(indptr) + 1),
        )
    targets = np.array([n]) if restart is None else np.flatnonzero(restart)
    chances = np.ones(1) if restart is None else restart[targets]
    indices = np.concatenate([indices, targets.astype(indices.dtype)])
    return chain_rows(np.append(indptr, len(indices)), indices, np.append(p, chances), chain.wobble)


def residuals(chain: Rows, pays: Floats, v: Floats) -> tuple[Floats, Floats]:
    """pays + P v - v in each state and how far off that may be, which grows only with the differences within v."""
    changes = chain.p * (v[chain.indices] - np.repeat(v, np.diff(chain.indptr)))
    net, gross = (np.add.reduceat(each, chain.indptr[:-1]) for each in (changes, abs(changes)))
    return pays + net, chain.roundoff * (abs(pays) + gross)
