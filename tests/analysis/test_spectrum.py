"""Eigenvalues of large chains whose spectrum is known in closed form."""

import numpy as np
import pytest
from chain_oracle import line
from scipy import sparse

import sojourn as sj


def torus(side, dimensions, up, down):
    """A walk that moves along one axis at a time, and the moduli of its eigenvalues."""
    ring = sparse.diags_array(
        [up, up, 1 - up - down, down, down], offsets=[1, 1 - side, 0, -1, side - 1], shape=(side, side)
    )
    roots = np.exp(2j * np.pi * np.arange(side) / side)
    P, values = ring, (modes := up * roots + down / roots + 1 - up - down)
    for _ in range(dimensions - 1):
        P, values = sparse.kronsum(P, ring), np.add.outer(values, modes).ravel()
    return sj.MarkovChain(P / dimensions), np.sort(abs(values))[::-1] / dimensions


@pytest.mark.parametrize(
    ("side", "dimensions", "down", "k"), [(20, 3, 0.3, 20), (7, 4, 0.3, 30), (7, 4, 0.1, 25), (48, 2, 0.3, 21)]
)
def test_no_copy_of_a_repeated_eigenvalue_is_skipped(side, dimensions, down, k):
    chain, moduli = torus(side, dimensions, 0.3, down)
    found = sj.spectrum(chain, k)
    assert abs(found.moduli - moduli[:k]).max() <= found.error_bound + 1e-15 < 1e-9


def test_classes_that_cannot_lead_are_passed_over():
    count = 50_000
    stay = np.linspace(0.1, 0.9, count)
    inner = sparse.kron(sparse.diags_array(stay), [[0.25, 0.75], [0.75, 0.25]])
    P = sparse.block_array([[inner, np.repeat(1 - stay, 2)[:, None]], [None, [[1.0]]]])
    found = sj.spectrum(sj.MarkovChain(P), 4)
    assert abs(found.values - [1, *stay[:-4:-1]]).max() <= found.error_bound + 1e-15 < 1e-12


@pytest.mark.parametrize(("sides", "k"), [((20, 23), 5), ((47, 53), 5)])
def test_simple_eigenvalues_of_a_plane_that_is_not_reversible_are_proven(sides, k):
    (first, turning), (second, drifting) = (
        (torus(sides[0], 1, 0.4, 0.1)[0].P, np.exp(2j * np.pi * np.arange(sides[0]) / sides[0])),
        (sparse.eye_array(sides[1]) / 2 + line(sides[1], 0.25) / 2, np.pi * np.arange(1, sides[1]) / sides[1]),
    )
    truth = np.outer(0.5 + 0.4 * turning + 0.1 / turning, np.append(1, 0.5 + 0.75**0.5 / 2 * np.cos(drifting))).ravel()
    found = sj.spectrum(sj.MarkovChain(sparse.kron(first, second)), k)
    assert not found.backward
    assert abs(found.values[:, None] - truth).min(axis=1).max() <= found.error_bound + 1e-15 < 1e-7
    assert abs(found.moduli - np.sort(abs(truth))[::-1][:k]).max() <= found.error_bound + 1e-15
