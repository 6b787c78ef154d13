"""`solve` and `evaluate`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, overload

from sojourn.backends.choice import check_device
from sojourn.kernels.arrays import Floats
from sojourn.models.finite import Model
from sojourn.models.policies import Choices, read_policy, require_model
from sojourn.models.rationals import rational_chain, rational_rows
from sojourn.solvers.optimum import Problem, optimise
from sojourn.solvers.questions import check_method, method_used, optimum_class, refuse_options
from sojourn.solvers.questions import discount_of as discount_of
from sojourn.solvers.questions import read_tol as read_tol
from sojourn.solvers.solution import Solution

if TYPE_CHECKING:
    from sojourn.models.continuous import GridMDP
    from sojourn.models.functions import InfiniteModel
    from sojourn.models.lqr import LQR
    from sojourn.models.pomdp import POMDP
    from sojourn.solvers.frontier import FrontierSolution
    from sojourn.solvers.grids import GridSolution
    from sojourn.solvers.pomdp.solution import POMDPSolution
    from sojourn.solvers.regulators import LQRSolution


@overload
def solve(model: GridMDP, tol: float | None = None, method: str = "auto", device: str = "auto") -> GridSolution: ...
@overload
def solve(
    model: Model, tol: float | None = None, method: str = "auto", device: str = "auto", exact: bool = False
) -> Solution: ...
@overload
def solve(model: POMDP, tol: float | None = None, *, time_limit: float | None = None) -> POMDPSolution: ...
@overload
def solve(model: LQR, tol: float | None = None) -> LQRSolution: ...
@overload
def solve(model: InfiniteModel, tol: float | None = None) -> FrontierSolution: ...
def solve(
    model: Any, tol: float | None = None, method: str = "auto", device: str = "auto", exact: bool = False,
    time_limit: float | None = None,
) -> Any:  # fmt: skip
    """The optimal values v(s) = max_a r(s, a) + gamma sum_s' P(s' | s, a) v(s'), and a policy that earns them.

    With gamma 1 they are total rewards, and may be infinite. Both the optimal values and the policy's own lie within
    `error_bound` of `values`. That is at most `tol`, or by default 1e-8 times the largest finite |value|.

    `method` is "auto", "direct", "value_iteration", "gauss_seidel", "policy_iteration", "modified_policy_iteration"
    or "linear_program". `device` is "auto", "numpy" (compiles nothing), "cpu" (compiled, on every core), "gpu" (one
    NVIDIA card) or "mpi" (all ranks together, each with the whole model or one block of it; gamma below 1).
    `exact=True` returns `Fraction`s, reading 0.55 as 11/20.

    For a `POMDP`, `tol` is the gap between the bounds at the start belief, and the search stops after `time_limit`
    seconds with the bounds reached. For an `LQR` it bounds the entries of P, and for an infinite model from
    `from_function` the value at the start.

    >>> solve(sj.MRP([[0.7, 0.3], [0.2, 0.8]], r=[1, 4], gamma=0.9), exact=True).values.tolist()
    [Fraction(272, 11), Fraction(332, 11)]
    """
    if not isinstance(model, Model) and device != "mpi":
        return _solve_other_kind(model, tol, method, device, exact, time_limit)
    refuse_options(model, time_limit=time_limit is not None)
    if device == "mpi":
        from sojourn.solvers.mpi.discounted import BEST, solve_together

        return solve_together(model, BEST, tol, method, exact)
    return solve_from(model, None, tol, method, device, exact)


def _solve_other_kind(model: Any, tol: Any, method: Any, device: str, exact: bool, time_limit: float | None) -> Any:
    """Their modules are imported only here, which spares a finite model the time."""
    from sojourn.models.functions import InfiniteModel
    from sojourn.models.lqr import LQR
    from sojourn.models.pomdp import POMDP

    if not isinstance(model, POMDP | LQR | InfiniteModel):
        require_model(model)
    if isinstance(model, POMDP) and not isinstance(method, str) and time_limit is None:
        method, time_limit = "auto", method  # a POMDP has no methods, and its third argument is the time limit
    refuse_options(model, method=method != "auto", device=device != "auto", exact=exact)
    if isinstance(model, POMDP):
        from sojourn.solvers.pomdp.anytime import solve_pomdp

        return solve_pomdp(model, tol, time_limit)
    refuse_options(model, time_limit=time_limit is not None)
    if isinstance(model, LQR):
        from sojourn.solvers.lqr import solve_lqr

        return solve_lqr(model, tol)
    from sojourn.solvers.frontier import solve_frontier

    return solve_frontier(model, read_tol(tol))


def solve_from(
    model: Model, guess: Floats | None, tol: Any, method: str = "auto", device: str = "auto", exact: bool = False
) -> Solution:
    """`solve` for a finite model, from a `guess` at its values. The bound does not rely on the guess."""
    gamma = discount_of(model)
    problem = Problem(
        model.rows, gamma, model.states, model.sense, lambda typed: rational_rows(model.draft.rows, typed), guess
    )
    return _solution(model, problem, None, tol, method, device, exact)


def evaluate(
    mdp: Model, policy: Any, tol: float | None = None, method: str = "auto", device: str = "auto", exact: bool = False
) -> Solution:
    """The values and Q-values of a fixed policy, in any form that `induce` takes. The options are those of `solve`.

    >>> evaluate(sj.examples.student_mdp(), "uniform", exact=True)["Class 3"]
    Fraction(96, 13)
    """
    if device == "mpi":
        from sojourn.solvers.mpi.discounted import solve_together

        return solve_together(mdp, policy, tol, method, exact)
    gamma, choices = discount_of(mdp), read_policy(mdp, policy)
    problem = Problem(
        choices.chain(mdp.rows), gamma, mdp.states, mdp.sense, lambda typed: rational_chain(mdp, choices, typed)
    )
    return _solution(mdp, problem, choices, tol, method, device, exact)


def _solution(
    model: Model, problem: Problem, choices: Choices | None, tol: Any, method: str, device: str, exact: bool
) -> Solution:
    check_method(method)
    check_device(device)
    answer = optimise(problem, read_tol(tol), method, device, exact)
    if len(model.terminal_positions) and not exact:
        values = answer.values.copy()
        values[model.terminal_positions] = 0
        answer = replace(answer, values=values)
    kind = optimum_class(model) if choices is None else Solution
    return kind(model, answer, method_used(method, answer), choices or Choices.certain(answer.policy))
