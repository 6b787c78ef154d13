"""CuPy arrays, wherever a model takes NumPy's."""

import importlib

import numpy as np
import pytest
from scipy import sparse

import sojourn as sj

RNG = np.random.default_rng(0)
CUBE = RNG.dirichlet(np.ones(3), (3, 3))
PAID = RNG.normal(size=(3, 3, 3))

CALLS = {
    "dense": lambda dense, _: sj.MRP(dense(CUBE[0]), dense(PAID[0, 0]), 0.9),
    "rows": lambda dense, _: sj.MRP([*map(dense, CUBE[0])], dense(PAID[0]), 0.9),
    "sparse": lambda _, csr: sj.MRP(csr(CUBE[0]), csr(PAID[0]), 0.9),
    "cube": lambda dense, _: sj.MDP(dense(CUBE), dense(PAID), 0.9),
    "matrices": lambda _, csr: sj.MDP.from_action_matrices([*map(csr, CUBE)], [*map(csr, PAID)], 0.9),
    "stacked": lambda dense, _: sj.MDP.from_action_matrices(dense(CUBE), dense(PAID), 0.9),
    "pairs": lambda dense, csr: sj.MDP.from_pairs(
        csr(CUBE.reshape(9, 3)), dense(PAID[0].ravel()), dense(np.array([0, 2, 6, 9])), 0.9
    ),
    "replace": lambda dense, csr: sj.MDP(CUBE, PAID[0], 0.9).replace(P=csr(CUBE.reshape(9, 3)[::-1]), r=dense(PAID[1])),
    "policy": lambda dense, _: sj.induce(sj.MDP(CUBE, PAID, 0.9), dense(np.array([2, 0, 1]))),
    "terminal": lambda dense, _: sj.MRP(CUBE[0], [1, 2, 3], 0.9).replace(terminal=dense(np.array([1]))),
    "labels": lambda dense, _: sj.MRP(CUBE[0], [1, 2, 3], 0.9, states=dense(np.array([4, 5, 6]))),
}


@pytest.mark.parametrize("name", CALLS)
def test_same_model_as_from_the_host(cupy, name):
    csr_matrix = importlib.import_module("cupyx.scipy.sparse").csr_matrix
    found = CALLS[name](cupy.asarray, lambda matrix: csr_matrix(sparse.csr_matrix(matrix)))
    expected = CALLS[name](np.asarray, sparse.csr_matrix)
    assert np.array_equal(found.P.toarray(), expected.P.toarray())
    assert np.array_equal(found.r, expected.r)
    assert found.states == expected.states


def test_bad_rows_are_refused_as_from_the_host(cupy):
    with pytest.raises(sj.ModelError, match="state 1"):
        sj.MarkovChain(cupy.asarray(np.array([[1.0, 0], [0.5, 0.2]])))
