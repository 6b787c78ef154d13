"""Peers and baselines that several areas use."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg
from workloads import Workload

import sojourn as sj
from timing import inputs
from timing.cases import Rival, close

PYDTMC_STATES = 300  # it holds dense matrices, and takes seconds to build a larger chain


def discrete_dp(w: Workload, dense: bool = False) -> Any:
    from quantecon.markov import DiscreteDP

    state, action = np.divmod(np.arange(len(w.r)), 3)
    return DiscreteDP(w.r, w.P.toarray() if dense else sparse.csr_matrix(w.P), w.gamma, state, action)


def pydtmc(P: Any, call: Any, check: Any = close) -> Iterator[Rival]:
    if P.shape[0] <= PYDTMC_STATES:
        from pydtmc import MarkovChain

        yield Rival(call, lambda: MarkovChain(sparse.csr_array(P).toarray()), name="PyDTMC", check=check)


def direct(M: Any, b: np.ndarray) -> np.ndarray:
    """x = b + M x by sparse LU."""
    return linalg.spsolve(sparse.csc_array(sparse.eye_array(M.shape[0]) - M), b)


def krylov(M: Any, b: np.ndarray) -> np.ndarray:
    """x = b + M x by BiCGStab, for a chain that would fill in under LU. It starts off zero, where it can break down."""
    system = linalg.LinearOperator(M.shape, lambda x: x - M @ x, dtype=float)
    return linalg.bicgstab(system, b, x0=np.full(len(b), b.mean()), rtol=1e-10)[0]


def storm_model(w: Workload, target: Any = ()) -> Any:
    """A DTMC if each state has one row, and otherwise an MDP."""
    import stormpy
    from stormpy import models

    (pairs, n), P = w.P.shape, w.P.tocoo()
    chooses = pairs > n
    builder = stormpy.datastructures.SparseMatrixBuilder[float](
        rows=pairs, columns=n, entries=P.nnz, has_custom_row_grouping=chooses, row_groups=n * chooses
    )
    builder.add_next_values(P.row.tolist(), P.col.tolist(), P.data.tolist(), w.offsets[:-1].tolist() * chooses)
    labels = models.StateLabeling(n)
    for label, states in [("init", [0]), ("target", target)]:
        labels.add_label(label)
        for state in states:
            labels.add_label_to_state(label, int(state))
    rewards = {"r": models.SparseRewardModel[float](optional_state_action_reward_vector=w.r.tolist())}
    kind = models.SparseMdp if chooses else models.SparseDtmc
    return kind[float](models.SparseModelComponents[float](builder.build(), labels, rewards))


def storm(model: Any, query: str, sound: bool = True) -> Rival:
    """Storm's answer for every state, to its default relative 1e-6, which only its sound mode guarantees."""
    import stormpy

    formula, environment = stormpy.parse_property(query), stormpy.Environment()
    environment.solver().force_soundness = sound
    return Rival(
        lambda: stormpy.model_checking(model, formula, environment=environment),
        name="Storm" if sound else "Storm, no bound",
        check=lambda ours, theirs: close(ours, theirs.get_finite_value_vector(), 3e-6 if sound else 1e-4),
    )


def solving(w: Workload, goal: float) -> Rival:
    """For a call that has no peer, but has to solve the model or belongs beside a solve."""
    return Rival(sj.solve, lambda: inputs.mdp(w), name="`solve`", goal=goal)
