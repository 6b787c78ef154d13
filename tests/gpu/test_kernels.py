"""The kernels, in every way that threads can share the rows."""

import mmap
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

import sojourn as sj
from sojourn.backends.choice import open_backend
from sojourn.backends.gpu import greedy
from sojourn.backends.gpu import matrix as matrices
from sojourn.backends.gpu.card import PIECE, open_card
from sojourn.backends.gpu.launcher import Launcher
from sojourn.models import rows as rows_module
from sojourn.models.rows import Rows

pytestmark = pytest.mark.usefixtures("cupy")


def ragged(counts, lengths, seed=0):
    """Rows of these lengths, with repeated successors and loops."""
    rng, indptr = np.random.default_rng(seed), np.append(0, np.cumsum(lengths))
    p = rng.random(indptr[-1])
    p /= np.repeat(np.add.reduceat(p, indptr[:-1]), lengths)
    indices = rng.integers(len(counts), size=len(p))
    return Rows(np.append(0, np.cumsum(counts)), indptr, indices, p, rng.normal(size=len(lengths)), p)


def dense(rows):
    P = np.zeros((rows.n_pairs, rows.n_states))
    np.add.at(P, (np.repeat(np.arange(rows.n_pairs), np.diff(rows.indptr)), rows.indices), rows.p)
    return P


def check_products(rows):
    backend, P, n = open_backend(rows, 0.9, "gpu"), dense(rows), rows.n_states
    v = np.random.default_rng(1).normal(size=n)
    q, sweep = rows.r + 0.9 * P @ v, backend.greedy(backend.upload(v))
    pairs = [start + part.argmax() for start, part in zip(rows.offsets, np.split(q, rows.offsets[1:-1]), strict=False)]
    values = backend.download(sweep.values)
    assert backend.download(sweep.policy).tolist() == pairs
    np.testing.assert_allclose(values, q[pairs], atol=1e-13)
    assert (sweep.low, sweep.high) == ((values - v).min(), (values - v).max())
    chain = backend._matrix.under(sweep.policy)
    for each in (chain, replace(chain, quick=False).packed()):
        moved = each.step(0.9, backend.upload(v), backend.zeros())
        np.testing.assert_allclose(backend.download(moved), 0.9 * P[pairs] @ v, atol=1e-13)
    np.testing.assert_allclose(backend.download(chain.diagonal(0.9)), 1 - 0.9 * P[pairs].diagonal(), atol=1e-13)


def share(monkeypatch, lane_bits, team_bits):
    monkeypatch.setattr(matrices, "lane_bits_for", lambda _: lane_bits)
    monkeypatch.setattr(greedy, "team_bits_for", lambda *_: team_bits)


@pytest.mark.parametrize("lane_bits", range(6))
def test_every_share_of_ragged_rows(monkeypatch, lane_bits):
    counts = [1, 3, 1, 70, 2, 1, 9, 33, 1, 1, 5]
    lengths = np.random.default_rng(0).choice([1, 2, 3, 4, 5, 31, 33, 130], sum(counts))
    for team_bits in range(lane_bits, 9):
        share(monkeypatch, lane_bits, team_bits)
        check_products(ragged(counts, lengths))


@pytest.mark.parametrize("lane_bits", [0, 2])
@pytest.mark.parametrize("index", [np.int32, np.int64])
def test_very_long_rows_are_summed_in_pieces(monkeypatch, lane_bits, index):
    monkeypatch.setattr(rows_module, "index_type", lambda _: index)
    share(monkeypatch, lane_bits, 4)
    limit = 2 * PIECE << lane_bits
    rows = ragged([1, 1, 2, 1, 1, 3, 1], [4 * limit, 1, limit, 2, limit + 1, 5000, 3, 3001, 1, limit + PIECE - 1])
    assert open_backend(rows, 0.9, "gpu")._matrix.pieces is not None
    check_products(rows)


@pytest.mark.parametrize("index", [np.int32, np.int64])
@pytest.mark.parametrize(("lane_bits", "team_bits"), [(0, 0), (1, 3)])
def test_crowded_states_are_cut_into_heats(monkeypatch, lane_bits, team_bits, index):
    monkeypatch.setattr(rows_module, "index_type", lambda _: index)
    share(monkeypatch, lane_bits, team_bits)
    counts = [1, 900, 2, 64, 65, 1, 300]
    rows = ragged(counts, [1200] + [2] * (sum(counts) - 1))
    backend, v = open_backend(rows, 0.9, "gpu"), np.random.default_rng(2).normal(size=len(counts))
    assert np.diff(backend.download(backend._greedy.heats.offsets)).max() <= 64
    check_products(rows)
    found, _ = backend.advantages(backend.upload(v), backend.zeros())
    np.testing.assert_allclose(
        backend.download(found), rows.r + 0.9 * dense(rows) @ v - np.repeat(v, counts), atol=1e-13
    )


@pytest.mark.parametrize(
    ("choices", "length", "lanes", "team"),
    [(1, 2, 1, 1), (4, 3, 1, 4), (8, 10, 4, 32), (100, 40, 16, 256), (760, 7, 2, 256), (3, 900, 32, 32)],
)
def test_shape_picks_the_share(choices, length, lanes, team):
    lane_bits = matrices.lane_bits_for(ragged([choices], [length] * choices))
    assert (1 << lane_bits, 1 << matrices.team_bits_for(choices, lane_bits)) == (lanes, team)


@pytest.mark.parametrize("team_bits", [0, 3, 8])
def test_ties_go_to_the_first_action_and_nan_shows(monkeypatch, team_bits):
    share(monkeypatch, 0, team_bits)
    r = np.zeros(900)
    r[[41, 77, 299]], r[300:600], r[690] = 1, -np.inf, np.nan
    backend = open_backend(replace(ragged([300] * 3, [1] * 900), r=r), 0.5, "gpu")
    for v in (None, backend.zeros()):
        sweep = backend.greedy(v)
        assert backend.download(sweep.policy).tolist() == [41, 300, 690]
        np.testing.assert_array_equal([*backend.download(sweep.values), sweep.low], [1, -np.inf, np.nan, np.nan])


def test_reductions_over_more_blocks_than_a_block_has_threads(monkeypatch):
    card = open_card()
    monkeypatch.setattr(card, "most_blocks", 300)
    launcher, x = Launcher(card, np.dtype(np.int32)), np.random.default_rng(0).normal(size=80_000)
    x[[70_000, 79_999]] = -9, 9
    assert launcher.extremes(card.upload(x, x.dtype))[2:] == (-9, 9)
    x[75_000] = np.nan
    assert np.isnan(launcher.extremes(card.upload(x, x.dtype))[2:]).all()


def test_entries_beyond_32_bits(stand_in):
    """The row lies across entry 2^32 of arrays whose other pages are never touched."""
    start, length = 2**32 - 500, 1000

    def huge(dtype, tail):
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | 0x4000  # MAP_NORESERVE
        cells = np.frombuffer(mmap.mmap(-1, (start + length) * np.dtype(dtype).itemsize, flags), dtype)
        cells[start:] = tail
        return stand_in.ndarray(cells)

    try:
        indices, p = huge(np.int32, np.arange(length) % 2), huge(float, 1 / length)
    except OSError:
        pytest.skip("52 GB of address space is not to be had")
    launcher, put = Launcher(open_card(), np.dtype(np.int64)), stand_in.asarray
    matrix = matrices.Matrix(launcher, 2, 2, put([start, start + 1, start + length, start + length]), indices, p)
    v, out, policy = put([1000.0, 3000.0]), launcher.empty(2), put([0, 0])
    matrix.run("greedy", 2, 3, v, 3, put([0, 2, 3]), put([0.0, 0.0, 7.0]), 0.5, v, out, policy, None)
    assert policy.get().tolist() == [1, 2]
    np.testing.assert_allclose(out.get(), [999.5, 7])
    np.testing.assert_allclose(matrix.under(policy).packed().step(0.5, v, out).get(), [999.5, 0])


@pytest.mark.parametrize("per_entry", [False, True])
def test_advantages_keep_the_digits_that_cancel(per_entry):
    rng, n = np.random.default_rng(0), 9
    P = rng.random((3 * n, n)) * (1 + 1e-7)
    r = rng.normal(size=P.shape if per_entry else 3 * n)
    model = sj.MDP.from_pairs(sparse.csr_array(P), r, 3 * np.arange(n + 1), 1 - 1e-12, normalize=True)
    high, low = 1e12 + rng.normal(size=n), 1e-5 * rng.normal(size=n)
    backend = open_backend(model.rows, model.gamma, "gpu")
    found, slack = backend.advantages(backend.upload(high), backend.upload(low))
    v, paid = [Fraction(a) + Fraction(b) for a, b in zip(high, low, strict=True)], np.broadcast_to(r.T, P.T.shape).T
    assert slack < 1e-16
    for pair, value in enumerate(backend.download(found)):
        p = [*map(Fraction, P[pair])]
        true = sum(p[s] * (Fraction(paid[pair, s]) + Fraction(model.gamma) * v[s]) for s in range(n)) / sum(p)
        assert abs(Fraction(value) - (true - v[pair // 3])) <= slack + backend.roundoff * abs(value)


def test_advantages_that_overflow_prove_nothing():
    backend = open_backend(sj.MRP([[0, 1], [1, 0]], [1.5e308, 0]).rows, 1.0, "gpu")
    assert backend.advantages(backend.upload(np.array([-1e308, 1e308])), backend.zeros())[1] == np.inf
