"""The questions that `sojourn solve` answers, the options that each takes, and how each answer is laid out."""

from __future__ import annotations

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

import sojourn as sj
from sojourn.backends.choice import check_device
from sojourn.cli.output import show
from sojourn.errors import AccuracyError, ModelError
from sojourn.io.results import check_result_path
from sojourn.io.settings import named_states
from sojourn.models.finite import Model
from sojourn.models.layout import Layout
from sojourn.models.policies import Choices, Policy, read_policy
from sojourn.models.results import bound_text
from sojourn.solvers.questions import check_method

_EXPLANATION_FORMS = {".txt": "text", ".md": "markdown", ".tex": "latex"}


@dataclass(frozen=True)
class Request:
    """The options that shape the question, each with its value when it is not given."""

    gamma: str | None = None
    average: bool = False
    horizon: int | None = None
    history: bool = False
    policy: str | None = None
    exact: bool = False
    explain: str | None = None
    tol: float | None = None
    time_limit: float | None = None
    method: str = "auto"
    device: str = "auto"

    def allow(self, situation: str, *names: str) -> None:
        """Refuse any other option that was given."""
        given = [field.name for field in fields(self) if getattr(self, field.name) != field.default]
        if extra := ["--" + name.replace("_", "-") for name in given if name not in names]:
            verb, it = ("does", "it") if len(extra) == 1 else ("do", "them")
            raise ModelError(f"{' and '.join(extra)} {verb} not apply {situation}. Leave {it} out.")

    def check(self, output: Path | None) -> None:
        """What can be refused before the model is read."""
        check_method(self.method)
        if self.device != "mpi":
            check_device(self.device)
        else:
            self.allow("with --device mpi", "device", "gamma", "horizon", "history", "policy", "tol", "method")
            if self.policy == "-":
                raise ModelError("Standard input reaches only one rank. Give --policy a file that all can read.")
        if self.average:
            self.allow("with --average", "average", "policy", "device", "exact" if self.exact else "tol")
        elif self.horizon is not None:
            self.allow("with --horizon", "gamma", "horizon", "history", "policy", "device")
        elif self.history:
            raise ModelError("--history applies only with --horizon. Give that, or leave it out.")
        elif self.exact:
            self.allow("with --exact", "gamma", "exact", "policy", "explain", "method", "device")
        if output is not None and not (self.explain is not None and output.suffix.lower() in _EXPLANATION_FORMS):
            check_result_path(output)


@dataclass(frozen=True)
class _Answer:
    """An answer as `output.show` takes it."""

    columns: dict[str, Any]
    record: dict[str, Any]
    summary: str
    error_bound: float


def answer(model: Any, request: Request, as_json: bool, output: Path | None) -> None:
    if request.device == "mpi":
        if (found := _together(model, request)) is None:
            return None
    elif not isinstance(model, Model):
        steps = request.horizon
        found = _hidden(model, request) if steps is None else _hidden_horizon(model, steps, request)
    elif request.time_limit is not None:
        raise ModelError("--time-limit applies only to a POMDP. Leave it out, or give --tol for a rougher answer.")
    elif request.average:
        found = _average(model, request)
    elif request.horizon is not None:
        found = _horizon(model, request.horizon, request)
    elif request.explain is not None:
        return _explain(model, request, as_json, output)
    else:
        found = _values(_solve(model, request))
    return show(found.columns, found.record, found.summary, as_json, output, found.error_bound)


def _fixed_policy(model: Model, request: Request) -> Choices | None:
    if request.policy is None:
        return None
    from sojourn.cli.inputs import read_policy_option

    return read_policy(model, read_policy_option(request.policy, model))


def _together(model: Any, request: Request) -> _Answer | None:
    """All ranks solve, and rank 0 alone gets the answer."""
    from sojourn import mpi
    from sojourn.backends.mpi.world import world
    from sojourn.cli.inputs import read_policy_option
    from sojourn.solvers.mpi.horizon import induce_together
    from sojourn.solvers.mpi.share import require_finite

    with world().together():
        policy = None if request.policy is None else read_policy_option(request.policy, require_finite(model))
    with mpi.gathering("first"):
        if request.horizon is None:
            settings = request.tol, request.method, "mpi"
            found = _values(sj.solve(model, *settings) if policy is None else sj.evaluate(model, policy, *settings))
        elif policy is None:
            found = _steps(model, None, request.horizon, request)
        else:
            followed, choices, layout = induce_together(model, policy)
            found = _steps(followed, _actions(layout, choices), request.horizon, request)
    return found if mpi.rank() == 0 else None


def _actions(layout: Layout, choices: Choices) -> list[Any] | None:
    """Each state's action, or its `{action: probability}` if the policy is random."""
    if layout.actions is None:
        return None
    if choices.deterministic:
        return Policy(layout, choices.pairs).to_list()
    return list(map(choices.to_dict(layout).get, layout.states))


def _action_column(actions: list[Any] | None) -> dict[str, Any]:
    return {} if actions is None or any(isinstance(action, dict) for action in actions) else {"action": actions}


def _accuracy(noun: str, error_bound: float) -> str:
    return f"Every {noun} is {f'within {bound_text(error_bound)} of the true one' if error_bound else 'exact'}."


def _solve(model: Model, request: Request) -> sj.Solution:
    settings = request.tol, request.method, request.device, request.exact
    fixed = _fixed_policy(model, request)
    return sj.solve(model, *settings) if fixed is None else sj.evaluate(model, fixed, *settings)


def _record(result: Any, values: Any, actions: list[Any] | None, states: Any) -> dict[str, Any]:
    """The keys that the JSON of every finite model has."""
    bound, method = result.error_bound, result.method
    return {"states": states, "values": values, "policy": actions, "error_bound": bound, "method": method}


def _values(solution: sj.Solution) -> _Answer:
    actions, bound = _actions(solution.layout, solution.choices), solution.error_bound
    columns = {"state": solution.states, "value": solution.values} | _action_column(actions)
    return _Answer(
        columns, _record(solution, solution.values, actions, solution.states), _accuracy("value", bound), bound
    )


def _explain(model: Model, request: Request, as_json: bool, output: Path | None) -> None:
    from sojourn.io.atomic import write_text
    from sojourn.teaching.explanation import explain_solution

    position = model.states.index(named_states(request.explain, model.states))
    solution = _solve(model, request)
    explanation = explain_solution(solution, position, optimal=request.policy is None)
    forms = {form: getattr(explanation, form) for form in _EXPLANATION_FORMS.values()}
    if output is not None and (form := _EXPLANATION_FORMS.get(output.suffix.lower())):
        write_text(output, forms[form] + "\n")
        output = None
    elif not as_json:
        print(explanation.text)
    if as_json or output is not None:
        found = _values(solution)
        record = found.record | {"explanation": {"state": explanation.state, **forms}}
        show(found.columns, record, found.summary, as_json, output)


def _average(model: Model, request: Request) -> _Answer:
    fixed = _fixed_policy(model, request)
    result = sj.solve_average(
        model if fixed is None else sj.induce(model, fixed), request.tol, request.device, request.exact
    )
    gain, bias, summary = np.asarray(result.gain), None, _accuracy("gain", result.error_bound)
    try:
        bias = np.asarray(result.bias)
    except AccuracyError as refusal:
        summary += f" {refusal}"
    best = result.policy.to_list() if isinstance(result.policy, Policy) else None
    actions = best if fixed is None else _actions(model.layout, fixed)
    columns = {"state": model.states, "gain": gain} | ({} if bias is None else {"bias": bias}) | _action_column(actions)
    record = _record(result, gain, actions, model.states) | {"gain": gain, "bias": bias}
    return _Answer(columns, record, summary, result.error_bound)


def _horizon(model: Model, steps: int, request: Request) -> _Answer:
    fixed = _fixed_policy(model, request)
    if fixed is None:
        return _steps(model, None, steps, request)
    return _steps(sj.induce(model, fixed), _actions(model.layout, fixed), steps, request)


def _steps(model: Model, fixed: list[Any] | None, steps: int, request: Request) -> _Answer:
    """`fixed` has the actions of the policy that induced the model, if one did."""
    result = sj.solve_horizon(model, steps, history=request.history, device=request.device)
    values, states = np.asarray(result.values), result.states
    if fixed is not None:
        plan = [fixed] * min(steps, len(values))
    else:
        plan = [policy.to_list() for policy in result.policy or ()]
    first = plan[0] if plan else None
    record = _record(result, values[0], first, states) | {"steps": steps}
    columns = {"state": states, "value": values[0]} | _action_column(first)
    summary = _accuracy("value", result.error_bound)
    if request.history:
        record |= {"values_by_step": values, "policy_by_step": plan or None}
        actions = [action for step in plan for action in step or ()] + [None] * len(states)
        columns = {
            "step": np.repeat(np.arange(steps + 1), len(states)), "state": list(states) * (steps + 1),
            "value": values.ravel(), **_action_column(actions if plan else None),
        }  # fmt: skip
    elif plan and fixed is None and steps > 1:
        summary += f" The actions are for the first of {steps:,} steps; --history gives every step's."
    return _Answer(columns, record, summary, result.error_bound)


def _hidden(pomdp: sj.POMDP, request: Request) -> _Answer:
    request.allow("to a POMDP", "gamma", "tol", "time_limit")
    result = sj.solve(pomdp, tol=request.tol, time_limit=request.time_limit)
    advice = "" if result.converged else f" The search stopped there: {result.obstacle}."
    policy = {"alpha_vectors": result.alpha_vectors.values, "alpha_actions": result.alpha_actions}
    more = {"converged": result.converged} | policy
    return _at_the_start(result, result.action(), more, advice.replace("time_limit", "--time-limit"))


def _hidden_horizon(pomdp: sj.POMDP, steps: int, request: Request) -> _Answer:
    from sojourn.solvers.pomdp.horizon import solve_pomdp_horizon

    request.allow("to a POMDP with --horizon", "gamma", "horizon")
    result = solve_pomdp_horizon(pomdp, steps)
    return _at_the_start(result, result.action() if steps else None, {"steps": steps})


def _at_the_start(result: Any, action: Any, more: dict[str, Any], advice: str = "") -> _Answer:
    lower, upper = result.lower, result.upper
    # Lists, unlike arrays, are shown unrounded: a rounded bound might no longer hold.
    columns = {"belief": ["start"], "lower": [lower], "upper": [upper], "action": [action]}
    record = {
        "states": result.model.states, "start": result.model.start, "value": result.value(), "lower": lower,
        "upper": upper, "action": action, "error_bound": result.error_bound, "method": result.method,
    }  # fmt: skip
    summary = f"The optimal value of the start belief lies between lower and upper.{advice}"
    return _Answer(columns, record | more, summary, 0.0)
