"""`learn`: tabular prediction and control from experience."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels import updates
from sojourn.kernels.arrays import frozen, segment_argmax, segment_sums
from sojourn.models.finite import MDP, Model
from sojourn.models.numbers import as_gamma, as_number, read_count
from sojourn.models.policies import Choices, read_policy, require_model
from sojourn.sampling.agents import POINTS, Settings, new_agent
from sojourn.sampling.learned import History, Learned, Run, Tables
from sojourn.sampling.schedules import Schedule, read_schedule, tabulate
from sojourn.sampling.sources import LiveSource, ModelSource, Source
from sojourn.sampling.streams import Streams
from sojourn.solvers.progress import Progress
from sojourn.solvers.verbs import discount_of

RULES = {
    "mc": updates.FIRST_VISIT,
    "every_visit_mc": updates.EVERY_VISIT,
    "td": updates.TD,
    "sarsa": updates.SARSA,
    "expected_sarsa": updates.EXPECTED_SARSA,
    "q_learning": updates.Q_LEARNING,
}
LONGEST_EPISODE = 1_000_000  # steps, unless episode_steps says otherwise
_STRETCH = 1 << 14  # steps between two looks at the schedules, the progress line and Ctrl-C
_SHORTEST_STRETCH = 100
_NO_EXPLORATION = 1e-3


def learn(
    source: Any,
    method: str = "q_learning",
    steps: int = 100_000,
    seed: Any = None,
    *,
    gamma: Any = None,
    alpha: Any = None,
    epsilon: Any = None,
    policy: Any = None,
    start: Any = None,
    lam: float = 0.0,
    episode_steps: int | None = None,
    initial: float = 0.0,
) -> Learned:
    """Learn values from `steps` steps of experience in a model or a live Gymnasium environment.

    `method` is "mc" (first visit), "every_visit_mc", "td", "sarsa", "expected_sarsa" or "q_learning". With a
    `policy`, all but Q-learning learn that policy's values; without one they improve an epsilon-greedy policy, which
    "td" cannot. `lam` gives TD(lambda) or SARSA(lambda).

    `alpha` and `epsilon` are each a number, a pair (first, last), or a function: `alpha(n)` of an entry's n-th update
    and `epsilon(t)` of the t-th step. By default both fall over the run. A model's episodes begin at `start`, else at
    a random state. One that is cut off, by `episode_steps` or by the environment, is worth the value where it stopped.

    `gamma` is by default the model's; an environment needs one. Every estimate begins at `initial`.
    One `seed` gives one run.

    >>> learn(sj.examples.student_mdp(), "q_learning", 5000, seed=0).policy
    {'Facebook': 'quit', 'Class 1': 'study', 'Class 2': 'study', 'Class 3': 'study'}
    """
    if not isinstance(method, str) or method not in RULES:
        raise ModelError(f"method is {method!r}. Choose from {', '.join(map(repr, RULES))}.")
    rule, steps, streams = RULES[method], read_count(steps, "steps", 1, 2**53), Streams(seed)
    experience, discount = _open(source, gamma, start, streams)
    frame = experience.frame
    choices = _read_behaviour(frame, rule, policy, epsilon)
    if discount == 1 and isinstance(experience, ModelSource):
        experience.prepare_undiscounted(None if rule == updates.Q_LEARNING else choices)
    if episode_steps is None:
        episode_steps = _default_cut(experience, rule, discount, start, choices)
    cut = read_count(episode_steps, "episode_steps", 1, 2**53)
    settings = Settings(rule, choices, steps, _pacing(alpha, rule, choices), discount, _read_lam(lam, rule), cut)
    agent = new_agent(frame.rows, settings, np.where(experience.ends, 0.0, _read_initial(initial, frame)))
    finished, size, settle_at = [], _STRETCH, math.inf
    if discount == 1 and _may_circle(experience, agent, choices, _exploration(epsilon, rule, steps)):
        size, settle_at = min(max(steps // POINTS, _SHORTEST_STRETCH), _STRETCH), 0
    with Progress() as progress, np.errstate(over="ignore", invalid="ignore"):
        for stretch in _stretches(agent, steps, min(size, steps), alpha, epsilon):
            agent.counts[updates.FINISHED] = 0
            experience.feed(agent, stretch)
            count = agent.counts[updates.FINISHED]
            finished.append((stretch.finished_at[:count].copy(), stretch.finished_sums[:count].copy()))
            done = int(agent.counts[updates.STEPS])
            if settle_at < math.inf and done >= min(settle_at, steps):
                settle_at = done + _settle(experience, agent)
            progress.show(f"Step {done:,} of {steps:,}")
    return _result(experience, agent, choices, finished, method, streams.seed)


def _open(source: Any, gamma: Any, start: Any, streams: Streams) -> tuple[Source, float]:
    if not all(hasattr(source, name) for name in ("step", "reset", "observation_space", "action_space")):
        if not isinstance(source, Model):
            raise ModelError(f"learn takes an MRP, an MDP or a Gymnasium environment, not {type(source).__name__}.")
        model = require_model(source) if gamma is None else require_model(source).replace(gamma=gamma)
        discount = float(discount_of(model))
        return ModelSource(model, start, streams), discount
    if start is not None:
        raise ModelError("An environment chooses where its episodes begin. Leave out start=.")
    if (given := as_gamma(gamma)) is None:
        raise ModelError("An environment has no gamma, and none is guessed. Give gamma= (1 for no discount).")
    return LiveSource(source, streams), float(given)


def _may_circle(source: Source, agent: updates.Agent, choices: Choices | None, epsilons: Schedule) -> bool:
    """Whether the values learned are a greedy policy's, which is free to go round a cycle that costs nothing."""
    steps = int(agent.marks[-2])
    if agent.rule != updates.Q_LEARNING and (choices is not None or epsilons(steps - 1, steps)[0] >= _NO_EXPLORATION):
        return False
    return isinstance(source, LiveSource) or bool(source.free_cycles(agent.table > -math.inf).members.any())


def _settle(source: Source, agent: updates.Agent) -> int:
    """Reset the free cycles' values, and say how many steps of learning that was worth."""
    cycles = source.free_cycles(agent.table > -math.inf)
    if cycles.members.any():
        cycles.settle(agent.table)
        if agent.counts[updates.SNAPSHOTS] == len(agent.snapshots):
            agent.snapshots[-1, cycles.members] = np.maximum.reduceat(agent.table, agent.offsets[:-1])[cycles.members]
    return cycles.size


def _read_behaviour(frame: Model, rule: int, policy: Any, epsilon: Any) -> Choices | None:
    """The policy that the agent follows; None for an epsilon-greedy one."""
    if policy is None and isinstance(frame, MDP):
        if rule == updates.TD:
            raise ModelError(
                "'td' learns the values of a given policy. Give policy=, such as 'uniform'; to find a good policy, "
                "use 'sarsa' or 'q_learning'."
            )
        return None
    if epsilon is not None and policy is not None:
        raise ModelError("Both policy and epsilon are given, but the policy alone chooses the actions. Leave one out.")
    return read_policy(frame, policy)


def _read_lam(lam: Any, rule: int) -> float:
    if not 0 <= (decay := float(as_number(lam, "lam"))) <= 1:
        raise ModelError(f"lam is {decay}, but must lie in [0, 1].")
    if decay and rule not in (updates.TD, updates.SARSA):
        raise ModelError("lam applies only to 'td' and 'sarsa'. Leave it out, or use one of those.")
    return decay


def _read_initial(initial: Any, frame: Model) -> float:
    if not math.isfinite(value := float(as_number(initial, "initial"))):
        raise ModelError(f"initial is {value}. Give a finite number.")
    return value if frame.sense == "max" else -value


def _pacing(alpha: Any, rule: int, choices: Choices | None) -> int:
    if alpha is not None:
        return updates.BY_VISIT if callable(alpha) else updates.GIVEN
    return updates.AVERAGE if rule <= updates.EVERY_VISIT and choices is not None else updates.AUTOMATIC


def _exploration(epsilon: Any, rule: int, steps: int) -> Schedule:
    """Q-learning's target ignores exploration. The other rules learn its cost, so by default it dies away early."""
    if epsilon is not None or rule == updates.Q_LEARNING:
        return read_schedule((1.0, 0.1) if epsilon is None else epsilon, "epsilon", steps)
    left = read_schedule((1.0, 0.0), "epsilon", steps)
    return lambda low, high: 0.5 * np.square(np.square(left(low, high)))


def _default_cut(source: Source, rule: int, gamma: float, start: Any, choices: Choices | None) -> int:
    """Episodes in a model start afresh now and then, or one that is caught somewhere would teach nothing more."""
    if isinstance(source, LiveSource):
        return LONGEST_EPISODE
    horizon = math.inf if gamma == 1 else 1 / (1 - gamma)
    if rule <= updates.EVERY_VISIT and choices is not None:
        return int(min(max(8 * horizon, 0 if start is None else source.frame.n_states), LONGEST_EPISODE))
    if start is None:
        return 100
    return int(min(max(1000, 10 * min(horizon, source.frame.n_states)), LONGEST_EPISODE))


def _stretches(agent: updates.Agent, steps: int, size: int, alpha: Any, epsilon: Any) -> Iterator[updates.Stretch]:
    # The automatic step sizes fade out over the run, which averages away the noise of the last updates.
    alphas = read_schedule((1.0, 0.0) if alpha is None or callable(alpha) else alpha, "alpha", steps)
    epsilons = _exploration(epsilon, agent.rule, steps)
    by_visit = np.empty(0)
    finished_at, finished_sums = np.empty(size, dtype=np.int64), np.empty(size)
    for low in range(0, steps, size):
        high = min(low + size, steps)
        if callable(alpha):
            needed = min(int(agent.visits.max() + agent.counts[updates.AGE]) + size, steps)
            if needed > len(by_visit):
                more = range(len(by_visit) + 1, min(max(needed, 2 * len(by_visit)), steps) + 1)
                by_visit = np.append(by_visit, tabulate(alpha, "alpha", more))
        yield updates.Stretch(alphas(low, high), epsilons(low, high), by_visit, finished_at, finished_sums)


def _result(
    source: Source, agent: updates.Agent, choices: Choices | None, finished: list[Any], method: str, seed: int
) -> Learned:
    frame = source.frame
    if not (np.isfinite(agent.snapshots).all() and np.isfinite(agent.table[agent.visits > 0]).all()):
        raise ModelError("The learned values overflow float64. Give a smaller alpha, or the rewards in larger units.")
    sign = 1.0 if frame.sense == "max" else -1.0
    visits = segment_sums(agent.visits, agent.offsets) if agent.by_pair else agent.visits
    ends = source.ends & (visits == 0)
    agent.snapshots[:, ends] = 0
    values = frozen(sign * agent.snapshots + 0.0)
    at, sums = (np.concatenate(parts) for parts in zip(*finished, strict=True))
    marks, earned = frozen(agent.marks[:-1]), frozen(sign * sums + 0.0)
    history = History(frame.states, marks, values, frozen(at), earned, frozen(source.possible(visits > 0)))
    evaluated = None if agent.rule == updates.Q_LEARNING else choices
    q = None
    if agent.by_pair or choices is None:
        q = np.where(np.repeat(ends, np.diff(agent.offsets)), 0.0, sign * agent.table + 0.0)
        if choices is not None:
            q[np.setdiff1d(np.arange(len(q)), choices.pairs, assume_unique=True)] = math.nan
        choices = Choices.certain(segment_argmax(agent.table, agent.offsets))
    model = frame if isinstance(source, ModelSource) else None
    run = Run(model, method, agent.gamma, seed, history, visits, ends, evaluated)
    return Learned(Tables(frame, values[-1], q, choices), run)
