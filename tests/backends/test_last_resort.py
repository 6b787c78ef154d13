"""Sparse LU cannot be interrupted, so it runs only where its fill is known to be modest."""

import numpy as np
import pytest
from scipy import sparse

import sojourn as sj
from sojourn.backends.chain import Chains
from sojourn.backends.evaluation import Evaluator


def factorised(successors, rhs, transpose=False):
    n, k = successors.shape
    P = sparse.csr_array((np.full(n * k, 1 / k), (np.repeat(np.arange(n), k), successors.ravel())), shape=(n, n))
    rows = sj.MarkovChain(P).rows
    return P, Evaluator(rows, 0.999, Chains(rows)).factorised(np.arange(n), rhs, transpose)


@pytest.mark.parametrize("transpose", [False, True])
def test_a_torus_is_factorised(transpose):
    n = 80 * 80
    rhs = np.random.default_rng(0).random(n)
    P, x = factorised((np.arange(n)[:, None] + [1, -1, 80]) % n, rhs, transpose)
    np.testing.assert_allclose(x - 0.999 * ((P.T if transpose else P) @ x), rhs, atol=1e-9)


def test_an_expander_is_not_although_neighbouring_states_move_alike():
    n = 60_000
    states = np.arange(n)
    successors = np.column_stack([np.maximum(states - 1, 0), *np.random.default_rng(0).integers(n, size=(2, n))])
    assert factorised(successors, np.ones(n))[1] is None
