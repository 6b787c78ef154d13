"""`sojourn solve`."""

from typing import Annotated

import typer

from sojourn.cli import options


def command(
    model: options.ModelFile,
    gamma: options.Gamma = None,
    reward: options.Reward = None,
    terminal: options.Terminal = None,
    sense: options.Sense = None,
    normalize: options.Normalize = False,
    tol: options.Tol = None,
    method: Annotated[str, typer.Option(help="A textbook method, such as value_iteration.")] = "auto",
    device: options.Device = "auto",
    as_json: options.Json = False,
    output: options.Output = None,
) -> None:
    """Find each state's value and best action, with a proven error bound."""
    from sojourn.cli.output import show
    from sojourn.io.files import load
    from sojourn.models.policies import Policy
    from sojourn.models.results import bound_text
    from sojourn.solvers.verbs import solve

    solution = solve(load(model, gamma, reward, terminal, sense, normalize), tol, method, device)
    policy = solution.policy.to_list() if isinstance(solution.policy, Policy) else None
    columns = {"state": solution.states, "value": solution.values} | ({"action": policy} if policy else {})
    record = {
        "states": solution.states,
        "values": solution.values,
        "policy": policy,
        "error_bound": solution.error_bound,
        "method": solution.method,
    }
    summary = f"Every value is within {bound_text(solution.error_bound)} of the true one."
    show(columns, record, summary, as_json, output, solution.error_bound)
