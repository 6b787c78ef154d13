"""The backend suite and the cases that only several ranks have, as a program for mpiexec.

Rank 0 prints the name of each case that passes. The first failure on any rank ends the job.
"""

import io
import json
import os
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from backend_suite import CASES, Dense, Opened, Place, random_model, small_transitions
from scipy import sparse

import sojourn as sj
from sojourn import cli, mpi
from sojourn.backends.mpi.world import petsc, world
from sojourn.io.binary import read_block

RANK_CASES = {}
SHARES = {1: [0, 1], 2: [0, 0.3, 1], 3: [0, 0.7, 0.7, 1]}  # uneven, and of three ranks the second has no states


def case(function):
    RANK_CASES[function.__name__] = function
    return function


class Ranks(Place):
    """Each rank holds its own block, read from a file of its own."""

    def __init__(self, folder):
        super().__init__("mpi")
        self.rank, self.size, self.file = mpi.rank(), mpi.size(), Path(folder, "model.sojourn")
        self.last = self.rank == self.size - 1

    def own(self, model):
        start, stop = (int(share * model.n_states) for share in SHARES[self.size][self.rank : self.rank + 2])
        return slice(start, stop)

    def held(self, model):
        sj.save(model, self.file)
        return read_block(self.file, self.own(model).start, self.own(model).stop)

    def open(self, model):
        from sojourn.backends.mpi.backend import MpiBackend

        return MpiBackend(self.held(model).rows, model.gamma)

    def built(self, dense, states=None, **options):
        """A block as a program builds it."""
        states = states or self.own(dense.model())
        offsets = dense.offsets[states.start : states.stop + 1]
        pairs = slice(offsets[0], offsets[-1])
        P, options = sparse.csr_array(dense.P[pairs]), {"gamma": dense.gamma} | options
        return sj.MDP.from_pairs(P, dense.r[pairs], offsets - offsets[0], first_state=states.start, **options)


def close(solution, true):
    assert abs(solution.values - true).max(initial=0) <= solution.error_bound + 1e-12


@case
def high_precision_with_only_the_needed_ghosts(place):
    """Models as small as these would otherwise get whole vectors."""
    with mock.patch("sojourn.backends.mpi.halo._CROWDED", 2):
        CASES["advantages_in_twice_the_precision"](place)
        CASES["gamma_very_near_one"](place)


@case
def a_whole_model_on_every_rank(place):
    for n in (1, 2, 60):
        dense = random_model(n, 4, 3, 0.9)
        model = dense.model()
        solution, plain = sj.solve(model, device="mpi"), sj.solve(model)
        close(solution, dense.optimum())
        assert solution.policy == plain.policy
        np.testing.assert_allclose(solution.q_matrix, plain.q_matrix, atol=1e-6)
        close(sj.evaluate(model, "uniform", device="mpi"), sj.evaluate(model, "uniform").values)
        models = [model, random_model(n, 2, 2, 0.9, seed=5).model(), model]
        found, plain = (sj.solve_horizon(models, final={0: 3}, device=device) for device in ("mpi", "numpy"))
        np.testing.assert_allclose(found.values, plain.values, atol=1e-12)
        assert list(found.policy) == list(plain.policy)
        assert sj.solve_horizon(models, final={0: 3}, history=False, device="mpi").policy[0] == plain.policy[0]


@case
def blocks_built_by_each_rank(place):
    """Each block names its actions in an order of its own."""
    dense = random_model(20, 4, 3, 0.9)
    own, names = place.own(dense.model()), [f"s{state}" for state in range(20)]
    actions = [f"a{pair % 7}" for pair in range(len(dense.r))]
    block = place.built(dense, states=own, actions=actions[dense.offsets[own.start] : dense.offsets[own.stop]])
    block = type(block).from_draft(block.draft.relabelled(names, None), 0.9)
    solution, true = sj.solve(block, device="mpi"), dense.optimum()
    close(solution, true)
    best = {name: actions[pair] for name, pair in zip(names, dense.backup(true)[1], strict=True)}
    assert dict(solution.policy) == best
    assert solution["s19"] == solution.values[19] and "s19" in solution.policy and best["s19"] in repr(solution)
    q = dense.r + 0.9 * dense.P @ true
    np.testing.assert_allclose(solution.q, q[dense.offsets[own.start] : dense.offsets[own.stop]], atol=1e-6)
    if place.last:
        assert solution.best_actions("s19") == [best["s19"]]
        assert solution["s19", actions[-1]] == pytest.approx(q[-1], abs=1e-6)
    else:
        with pytest.raises(sj.ModelError, match="not in this block"):
            solution["s19", actions[-1]]
    for policy in solution, best, list(best.values()), {name: best[name] for name in names[own]}:
        close(sj.evaluate(block, policy, device="mpi"), true)
    later = sj.solve_horizon(block, 2, solution, device="mpi")
    np.testing.assert_allclose(later.values[0], true, atol=1e-6)
    assert dict(later.policy[1]) == best and best["s19"] in repr(later)


@case
def a_random_policy_in_one_block(place):
    dense = Dense(np.tile(np.eye(10), 2).reshape(20, 10), np.arange(20.0), np.arange(11) * 2, 0.5)
    chances = np.array([[1.0, 0.0]] * 9 + [[0.25, 0.75]])
    solution = sj.evaluate(place.built(dense), chances, device="mpi")
    close(solution, 2 * (chances * dense.r.reshape(10, 2)).sum(axis=1))
    assert solution.policy[0] == {0: 1} and solution.policy[9] == {0: 0.25, 1: 0.75}


@case
def slices_of_a_file(place):
    model = sj.MDP.from_transitions(small_transitions(3, n=40)[0], 0.9, range(40), terminal=[39])
    sj.save(model, place.file)
    block = mpi.load(place.file, gamma=0.8, sense="min")
    assert abs(mpi.load(place.file).rows.n_entries - model.rows.n_entries / place.size) <= 9
    plain = sj.solve(sj.load(place.file, gamma=0.8, sense="min"))
    solution = sj.solve(block, device="mpi")
    close(solution, plain.values)
    assert solution.policy == plain.policy


def labelled_model():
    rows = [(f"s{state}", action, f"s{to}", p, r) for state, action, to, p, r in small_transitions(5, n=12)[0]]
    return sj.MDP.from_transitions(rows, 0.5, [f"s{state}" for state in range(12)], terminal=["s11"])


def printed(*arguments):
    """What `sojourn solve --json` prints on this rank."""
    words = ["sojourn", "solve", *map(str, arguments), "--json", "--device", "mpi"]
    with mock.patch("sys.argv", words), redirect_stdout(io.StringIO()) as out, pytest.raises(SystemExit, match=r"^0$"):
        cli.main()
    assert bool(out.getvalue()) == (mpi.rank() == 0)
    return json.loads(world().each(out.getvalue())[0])


@case
def the_command_over_a_horizon(place):
    sj.save(model := labelled_model(), place.file)
    for policy in (), ("--policy", "uniform"):
        found = printed(place.file, "--horizon", 3, "--history", *policy)
        true = sj.solve_horizon(sj.induce(model, "uniform") if policy else model, 3)
        np.testing.assert_allclose(found["values_by_step"], true.values, atol=1e-12)
        if policy:
            assert found["policy"][10] == sj.evaluate(model, "uniform").policy["s10"]
        else:
            assert found["policy_by_step"] == [step.to_list() for step in true.policy]


@case
def settings_that_only_one_rank_has(place):
    dense = random_model(10, 2, 2, 0.9)
    block = place.built(dense)
    with (
        mock.patch.dict(os.environ, {"SOJOURN_THREADS": "many"} if place.last else {}),
        pytest.raises(sj.ModelError, match="SOJOURN_THREADS"),
    ):
        sj.solve(block, device="mpi")
    close(sj.solve(block, device="mpi"), dense.optimum())


@case
def results_that_stay_on_their_ranks(place):
    dense = random_model(30, 3, 3, 0.9)
    true, block = dense.optimum(), place.built(dense)
    best = dense.backup(true)[1] - dense.offsets[:-1]
    for to in "none", "first":
        kept = slice(0, 30) if to == "first" and place.rank == 0 else place.own(dense.model())
        with mpi.gathering(to):
            solution, steps = sj.solve(block, device="mpi"), sj.solve_horizon(block, 3, true, device="mpi")
        close(solution, true[kept])
        np.testing.assert_allclose(steps.values[0], true[kept])
        assert list(solution.states) == list(steps.states) == list(range(30))[kept]
        assert dict(solution.policy) == dict(steps.policy[2]) == dict(zip(solution.states, best[kept], strict=True))
        assert "within" in repr(solution) and "within" in repr(steps)


@case
def what_it_cannot_do_is_refused_by_name(place):
    model = random_model(5, 2, 2, 0.9).model()
    for name, call in {
        "total rewards": lambda: sj.solve(model.replace(gamma=1), device="mpi"),
        "fractions": lambda: sj.solve(model, device="mpi", exact=True),
        "gauss_seidel": lambda: sj.solve(model, device="mpi", method="gauss_seidel"),
        "linear_program": lambda: sj.solve(model, device="mpi", method="linear_program"),
        "averages": lambda: sj.solve_average(model, device="mpi"),
        "sweeps": lambda: sj.sweep(model, gamma=[0.5], device="mpi"),
        "POMDP": lambda: sj.solve(sj.examples.tiger(), device="mpi"),
        "LQR": lambda: sj.solve_horizon(sj.LQR([[1]], [[1]], [[1]], [[1]]), 2, device="mpi"),
    }.items():
        with pytest.raises(sj.ModelError, match=name):
            call()


@case
def ranks_that_disagree(place):
    """Every rank gets the refusal, and they go on in step."""
    if place.size == 1:
        with pytest.raises(sj.ModelError, match=r"No rank holds state 0.*mpiexec"):
            sj.solve(place.built(random_model(10, 2, 2, 0.9), slice(3, 10)), device="mpi")
        return
    dense, last = random_model(10, 2, 2, 0.9), place.last
    own, block = place.own(dense.model()), place.built(dense)
    backwards = slice(10 - own.stop, 10 - own.start)
    for message, model, options in [
        ("differ in gamma", place.built(dense, gamma=0.8 if last else 0.9), {}),
        ("differ in sense", place.built(dense, sense="min" if last else "max"), {}),
        ("differ in tol", block, {"tol": 1e-3 if last else None}),
        ("tol is -1", block, {"tol": -1 if last else None}),
        ("differ in the number of states", random_model(10 + last, 2, 2, 0.9).model(), {}),
        ("which each was given whole", random_model(10, 2, 2, 0.9, seed=last).model(), {}),
        ("labels", dense.model(states=list("abcdefghij" if last else "abcdefghik")), {}),
        ("No rank holds state", place.built(dense, slice(own.start + last, own.stop)), {}),
        ("both hold state", place.built(dense, slice(own.start - last, own.stop)), {}),
        ("comes after", place.built(dense, backwards), {}),
        ("State 0 is terminal on rank", place.built(dense, terminal=[0] * last), {}),
    ]:
        with pytest.raises(sj.ModelError, match=message):
            sj.solve(model, device="mpi", **options)
    with pytest.raises(sj.ModelError, match="no action"):
        sj.evaluate(block, {state: 0 if state < 9 else "fly" for state in range(10)}, device="mpi")
    with pytest.raises(sj.ModelError, match="each of the 10 states"):
        sj.solve_horizon(block, 2, final=[1.0, 2.0], device="mpi")
    with pytest.raises(sj.SojournError, match=f"Rank {place.size - 1} failed with ZeroDivisionError"):
        sj.solve_horizon(lambda step: 1 / 0 if last and step == 1 else block, 3, device="mpi")
    with pytest.raises(sj.ModelError, match="absent"):
        mpi.load(place.file.with_name("absent.sojourn") if last else place.file)
    sj.save(dense.model().replace(gamma=0.5 + last / 4), place.file)
    with pytest.raises(sj.ModelError, match="checksum of the file"):
        mpi.load(place.file)
    close(sj.solve(block, device="mpi"), dense.optimum())


@case
def petsc_options_and_breakdowns(place):
    dense, options = random_model(200, 2, 3, 0.999, reach=2), petsc().Options()
    useless = {"ksp_type": "richardson", "pc_type": "none", "ksp_max_it": 1}
    no_second = useless | {f"fallback_{name}": value for name, value in useless.items()}
    no_third = no_second | {f"multigrid_{name}": value for name, value in useless.items()}
    for chosen in {"ksp_type": "gmres", "pc_type": "asm"}, useless, no_second, no_third:
        for name, value in chosen.items():
            options[name] = value
        opened, pairs = Opened(place, dense), dense.offsets[:-1]
        x = opened.backend.evaluate(opened.policy(pairs), opened.vector(dense.r[pairs]), 1e-10)
        opened.expect(x, dense.value(pairs), 1e-6)
        for name in chosen:
            del options[name]
    options["ksp_type"] = "nonesuch"
    with pytest.raises(sj.ModelError, match=r"nonesuch.*PETSC_OPTIONS"):
        place.solve(random_model(9, 2, 9, 0.5).model())
    del options["ksp_type"]


@case
def even_blocks(place):
    n = 2**31 - 1
    assert sum(world().each(len(mpi.block(np.int32(n))))) == n
    with pytest.raises(sj.ModelError, match="whole number"):
        mpi.block(1e6)


@case
def more_states_than_petsc_can_count(place):
    n = 2**31 + 5
    P = sparse.csr_array(([1.0], np.array([n - 1]), np.array([0, 1])), shape=(1, n))
    block = sj.MDP.from_pairs(P, [1.0], [0, 1], 0.9, first_state=place.rank)
    with pytest.raises(sj.ModelError, match="64-bit-indices" if petsc().IntType == np.int32 else "No rank holds"):
        sj.solve(block, device="mpi")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, np.errstate(all="raise", under="ignore"):
        ranks = Ranks(folder)
        for name, check in (CASES | RANK_CASES).items():
            if name in sys.argv[1:] or not sys.argv[1:]:
                check(ranks)
                with world().together():  # it has passed on every rank
                    pass
                if ranks.rank == 0:
                    print(name, flush=True)
