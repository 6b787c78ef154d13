"""Transition matrices of different kinds, for the questions about chains."""

import numpy as np
from scipy import sparse


def assemble(successors: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    n, k = successors.shape
    weights = np.broadcast_to(weights, (n, k))
    shares = (weights / weights.sum(axis=1, keepdims=True)).ravel()
    P = sparse.csr_array((shares, successors.ravel().astype(np.int32), np.arange(n + 1, dtype=np.int32) * k), (n, n))
    P.sum_duplicates()
    P.eliminate_zeros()
    return P


def dense(n: int) -> np.ndarray:
    weights = np.random.default_rng(0).random((n, n))
    return weights / weights.sum(axis=1, keepdims=True)


def random(n: int, k: int = 8) -> sparse.csr_array:
    """Random successors, and a ring so that every state is reached: mixes in a few steps."""
    rng = np.random.default_rng(0)
    successors = rng.integers(n, size=(n, k))
    successors[:, 0] = (np.arange(n) + 1) % n
    return assemble(successors, rng.random((n, k)) + 0.05)


def halves(n: int, link: float = 1e-17) -> sparse.csr_array:
    """Two random chains joined by one move each way, of chance `link` and 3 `link`."""
    half = n // 2
    links = sparse.csr_array(([link, 3 * link], ([0, half], [half, 0])), shape=(2 * half, 2 * half))
    return sparse.block_diag([random(half), random(half, 5)], format="csr") + links


def queues(side: int, count: int, load: float = 0.99) -> sparse.csr_array:
    """`count` queues in a row with `side` - 1 places each; a customer who finds one full is lost."""
    lengths = np.indices((side,) * count).reshape(count, -1)
    state, strides = np.arange(side**count), side ** np.arange(count)[::-1]
    moves = [state + strides[0] * (lengths[0] < side - 1)]
    for at in range(count):
        onward = strides[at + 1] * (lengths[at + 1] < side - 1) if at + 1 < count else 0
        moves.append(state + (onward - strides[at]) * (lengths[at] > 0))
    return assemble(np.stack(moves, axis=1), np.array([load, *[1.0] * count]))


def queue(n: int, load: float = 0.99) -> sparse.csr_array:
    return queues(n, 1, load)


def tandem(n: int, load: float = 0.99) -> sparse.csr_array:
    return queues(round(n**0.5), 2, load)


def stages(n: int, classes: int = 10) -> sparse.csr_array:
    """A random half that drains into several closed classes."""
    rng, half = np.random.default_rng(0), n // 2
    size = (n - half) // classes
    closed = sparse.block_diag([random(size, 4)] * classes)
    successors = rng.integers(half, size=(half + size * classes, 6))
    successors[:, 0] = half + rng.integers(size * classes, size=len(successors))
    draining = assemble(successors, np.array([0.1, 1, 1, 1, 1, 1]))[:half]
    return sparse.vstack([draining, sparse.hstack([sparse.csr_array((size * classes, half)), closed])], format="csr")
