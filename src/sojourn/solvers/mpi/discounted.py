"""`solve` and `evaluate` on all ranks together."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from sojourn.backends.mpi.backend import MpiBackend
from sojourn.backends.mpi.world import world
from sojourn.errors import ModelError
from sojourn.kernels.arrays import largest_finite
from sojourn.models.policies import Choices
from sojourn.models.rows import Rows
from sojourn.solvers import discounted
from sojourn.solvers.answer import Answer, Target
from sojourn.solvers.mpi.agreement import agree
from sojourn.solvers.mpi.gathering import gathered, gathered_choices, receivers
from sojourn.solvers.mpi.share import require_finite, share_of
from sojourn.solvers.optimum import refusal_of
from sojourn.solvers.progress import Progress
from sojourn.solvers.questions import check_method, discount_of, method_used, optimum_class, read_tol
from sojourn.solvers.refinement import refined
from sojourn.solvers.solution import Solution

BEST: Any = object()  # in place of a policy: find the best one


def solve_together(model: Any, policy: Any, tol: Any, method: str, exact: bool) -> Solution:
    ranks = world()
    with ranks.in_step():
        with ranks.together():
            gamma, tol = float(discount_of(require_finite(model), blocks=True)), read_tol(tol)
            _refuse_unsupported(gamma, method, exact)
        call = "solve" if policy is BEST else "evaluate"
        agree({"the call": call, "tol": tol, "method": method, "gathering": receivers.get()})
        share = share_of(model)
        with ranks.together():
            fixed = None if policy is BEST else share.choices(policy)
            rows = share.own.rows if fixed is None else fixed.chain(share.own.rows)
        answer = _optimise(rows if model.sense == "max" else rows.negated(), gamma, Target(tol), method)
        values = answer.values if model.sense == "max" else 0 - answer.values
        values[share.own.terminal_positions] = 0
        choices, layout = gathered_choices(share.naming, fixed or Choices.certain(answer.policy))
        answer = replace(answer, values=gathered(values), policy=choices.pairs)
    kind = optimum_class(model) if fixed is None and layout is model.layout else Solution
    return kind(share.model, answer, method_used(method, answer), choices, layout)


def _refuse_unsupported(gamma: float, method: str, exact: bool) -> None:
    check_method(method)
    if gamma == 1:
        raise ModelError(
            "device='mpi' does not find total rewards (gamma 1). Give a gamma below 1, use solve_horizon, or choose "
            "another device."
        )
    if exact:
        raise ModelError(
            "device='mpi' does not compute with fractions. Leave out exact=True, or choose another device."
        )
    if method in ("gauss_seidel", "linear_program"):
        raise ModelError(
            f"device='mpi' cannot run {method}, which is serial. Leave out method=, or choose another device."
        )


def _optimise(rows: Rows, gamma: float, target: Target, method: str) -> Answer:
    """This rank's part of an answer whose bound meets the target."""
    ranks = world()
    with Progress(silent=ranks.rank > 0) as progress, np.errstate(all="ignore"):
        backend, slack = MpiBackend(rows, gamma), ranks.largest(rows.slack)
        answer = refined(backend, discounted.converge, method, target, progress, slack)
        backend.close()
    outline = replace(answer, values=np.array([ranks.largest(largest_finite(answer.values))]))
    if not target.met_by(outline):
        raise refusal_of(outline, target, method, gamma, ranks.largest(largest_finite(rows.r)))
    return replace(answer, policy=backend.download(answer.policy))
