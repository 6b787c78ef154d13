"""Paths of a linear system under feedback."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Floats, frozen
from sojourn.models.display import Shown
from sojourn.models.lqr import LQR, finite_array, read_matrix
from sojourn.models.numbers import read_count
from sojourn.models.results import import_pandas, polars_frame
from sojourn.sampling.streams import Streams
from sojourn.solvers.controls import Controls
from sojourn.solvers.lqr import solve_lqr
from sojourn.solvers.progress import Progress
from sojourn.solvers.regulators import LQRHorizonSolution, LQRSolution
from sojourn.solvers.riccati import quadratic

MOST_CELLS = 250_000_000  # numbers kept by one call: 2 GB
MOST_STEPS = 10_000_000

Controller = Callable[[Floats, int], Floats]  # the controls for rows of states at a step


@dataclass(frozen=True, eq=False, repr=False)
class Trajectories(Shown):
    """`states[episode, t]` for t = 0..steps, and the `controls` and `costs` of each step.

    `returns` is each episode's discounted cost. It includes the final cost of a finite-horizon policy that ran to its
    end. `seed` repeats the run.
    """

    model: LQR
    states: Floats
    controls: Floats
    costs: Floats
    returns: Floats
    seed: int

    @property
    def steps(self) -> int:
        return int(self.costs.shape[1])

    def __len__(self) -> int:
        return len(self.returns)

    def _columns(self) -> dict[str, Any]:
        def padded(values: Floats) -> Floats:
            return np.pad(values, ((0, 0), (0, 1)), constant_values=np.nan).ravel()

        episode, step = np.divmod(np.arange(len(self) * (self.steps + 1)), self.steps + 1)
        states = {f"x{i}": self.states[..., i].ravel() for i in range(self.model.n_states)}
        controls = {f"u{i}": padded(self.controls[..., i]) for i in range(self.model.n_controls)}
        return {"episode": episode, "step": step, **states, **controls, "cost": padded(self.costs)}

    def to_polars(self) -> Any:
        """A row per episode and step. The last of an episode has no control and no cost."""
        return polars_frame(self._columns()).fill_nan(None)

    def to_pandas(self) -> Any:
        """A row per episode and step. The last of an episode has no control and no cost."""
        return import_pandas().DataFrame(self._columns(), copy=True)

    def __repr__(self) -> str:
        episodes = f"{len(self):,} episode{'s' * (len(self) != 1)}"
        return f"Trajectories({episodes} of {self.steps:,} steps, mean cost {self.returns.mean():.6g})"


def simulate_lqr(
    model: LQR, start: Any = None, steps: int | None = None, episodes: int = 1, policy: Any = None, seed: Any = None
) -> Trajectories:
    """Run the closed loop with Gaussian noise, from one `start` or from a row per episode.

    `policy` is a solution, a gain K for u = -Kx, or a function from a state to a control; by default, the optimal gain.

    >>> simulate_lqr(sj.LQR(A=2, B=1, Q=0, R=1), start=8, steps=3).states.ravel().round(9).tolist()
    [8.0, 4.0, 2.0, 1.0]
    """
    policy = policy.solution if isinstance(policy, Controls) else policy
    plan = policy if isinstance(policy, LQRHorizonSolution) else None
    if start is None or (steps is None and plan is None):
        raise ModelError("An LQR has no start of its own and never ends. Give start= and steps=.")
    if plan is None:
        steps = read_count(steps, "steps", 0, MOST_STEPS)
    else:
        steps = read_count(plan.steps if steps is None else steps, "steps", 0, plan.steps)
    first, (n, m) = model.points(start, "start"), model.B.shape
    episodes = read_count(episodes, "episodes", 1, MOST_CELLS)
    if first.shape not in ((n,), (1, n), (episodes, n)):
        raise ModelError(f"start has shape {first.shape}. Give one state, or one for each of the {episodes} episodes.")
    if episodes * (steps + 1) * (n + m + 1) > MOST_CELLS:
        raise ModelError(f"These episodes hold more than the {MOST_CELLS:,} numbers that are kept. Ask for fewer.")
    stages = plan.models[:steps] if plan is not None and _same(plan.model, model) else (model,) * steps
    streams, controller = Streams(seed), _controller(model, policy)
    x, u, costs = np.zeros((steps + 1, episodes, n)), np.empty((steps, episodes, m)), np.empty((steps, episodes))
    x[0] = first
    with np.errstate(over="ignore", invalid="ignore"):
        _run(stages, controller, streams.generator(), x, u, costs)
        returns = model.gamma ** np.arange(steps) @ costs
        if plan is not None and steps == plan.steps:
            returns += model.gamma**steps * (quadratic(x[-1], plan.P[-1]) + plan.constant[-1])
    for t in np.flatnonzero(~(np.isfinite(x[1:]).all(axis=(1, 2)) & np.isfinite(costs).all(axis=1)))[:1]:
        raise ModelError(f"The closed loop is unstable, and overflows float64 at step {t}. Give fewer steps.")
    states, controls, costs = (frozen(each).swapaxes(0, 1) for each in (x, u, costs))
    return Trajectories(model, states, controls, costs, frozen(returns), streams.seed)


def _same(model: LQR, other: LQR) -> bool:
    return all(np.array_equal(value, getattr(other, name)) for name, value in vars(model).items())


def _run(
    stages: Sequence[LQR], controller: Controller, generator: np.random.Generator, x: Floats, u: Floats, costs: Floats
) -> None:
    """Fill in x, u and costs, a stretch of steps under one model at a time."""
    begins = [t for t in range(len(stages)) if not t or stages[t] is not stages[t - 1]]
    with Progress() as progress:
        for begin, end in zip(begins, [*begins[1:], len(stages)], strict=False):
            stage, span = stages[begin], slice(begin, end)
            if stage.noise.any():
                x[begin + 1 : end + 1] = generator.multivariate_normal(
                    np.zeros(stage.n_states), stage.noise, costs[span].shape, check_valid="ignore", method="eigh"
                )
            A, B = stage.A.T, stage.B.T
            for t in range(begin, end):
                u[t] = control = controller(x[t], t)
                x[t + 1] += x[t] @ A + control @ B
                if not t % 1024:
                    progress.show(f"Simulating: step {t:,}")
            cross = ((x[span] @ stage.N) * u[span]).sum(axis=-1)
            costs[span] = quadratic(x[span], stage.Q) + quadratic(u[span], stage.R) + 2 * cross


def _controller(model: LQR, policy: Any) -> Controller:
    n, m = model.B.shape
    if policy is None or (isinstance(policy, str) and policy == "optimal"):
        policy = solve_lqr(model)
    if isinstance(policy, LQRSolution | LQRHorizonSolution) and policy.model.B.shape != (n, m):
        raise ModelError(f"The policy was solved for {policy.model!r}, which has other sizes. Solve this model.")
    if isinstance(policy, LQRHorizonSolution):
        gains = -policy.K.mT
        return lambda x, t: x @ gains[t]
    if callable(policy):
        return lambda x, t: np.array([_control(policy(state.copy()), m, t) for state in x])
    if isinstance(policy, str):
        raise ModelError(f"policy is {policy!r:.60}. For an LQR give a solution, a gain K or a function of the state.")
    K = policy.K if isinstance(policy, LQRSolution) else policy
    gain = -read_matrix(K, "The policy's gain K", m, n, "a row per control and a column per state").T
    return lambda x, _: x @ gain


def _control(given: Any, m: int, step: int) -> Floats:
    control = finite_array(given, f"The control at step {step}").ravel()
    if len(control) != m:
        raise ModelError(f"The policy gives {len(control)} numbers at step {step}. Give one per control: {m}.")
    return control
