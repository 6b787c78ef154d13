"""`simulate`, and the return of a given path."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.graph.reach import Graph
from sojourn.kernels.arrays import Array, Floats, Ints, gather, owners
from sojourn.models.finite import MarkovChain, Model
from sojourn.models.labels import listing
from sojourn.models.lqr import LQR
from sojourn.models.numbers import as_gamma, read_count
from sojourn.models.policies import require_model
from sojourn.models.pomdp import POMDP
from sojourn.models.rows import Rows
from sojourn.sampling import walks
from sojourn.sampling.endings import reachable, require_ending, terminal
from sojourn.sampling.episodes import Episode, Episodes, discounted_sums
from sojourn.sampling.outcomes import Outcomes
from sojourn.sampling.plans import follow_plan, read_plan
from sojourn.sampling.streams import Streams

MOST_STEPS = 1_000_000_000  # kept by one call: 4 GB of states


def simulate(
    model: Any, start: Any = None, steps: int | None = None, episodes: int = 1, policy: Any = None, seed: Any = None
) -> Any:
    """Sample so many `episodes`, which run to a terminal state, or for `steps` steps if that comes first.

    `start` is a state or weights over states; by default the model's own. An MDP needs a `policy`, in any form that
    `induce` takes or from `solve_horizon`. Without `steps`, a start from which an episode might never end is refused.
    One `seed` gives one result, on any number of threads.

    >>> simulate(sj.examples.student_mdp(), "Class 2", policy={"Facebook": "quit", "Class 1": "study",
    ...                                                        "Class 2": "study", "Class 3": "study"})
    Class 2 -study-> Class 3 -study-> Sleep  (2 steps, return 8)
    """
    if isinstance(model, POMDP):
        from sojourn.sampling.beliefs import simulate_pomdp

        return simulate_pomdp(model, start, steps, episodes, policy, seed)
    if isinstance(model, LQR):
        from sojourn.sampling.control import simulate_lqr

        return simulate_lqr(model, start, steps, episodes, policy, seed)
    steps = None if steps is None else read_count(steps, "steps", 0, 2**62)
    streams = Streams(seed)
    keys = streams.keys(read_count(episodes, "episodes", 1, walks.MOST_EPISODES))
    first, origins = walks.first_states(require_model(model), start, keys)
    if planned := read_plan(policy, steps):
        if planned[1] * len(keys) > MOST_STEPS:
            raise _too_many()
        return follow_plan(model, *planned, streams, keys, first)
    choices, chain = walks.follow(model, policy)
    if steps is None:
        remedy = "Give steps=, or declare where the process ends with terminal=."
        require_ending(Graph(chain), terminal(model), reachable(chain, origins), model.states, remedy)
    bounds = _bounds(model, chain, keys, first, steps)
    indices, entries = walks.record(Outcomes.of_rows(chain), keys, first, bounds, chain.rewards is not None)
    return Episodes(model, choices, chain, streams, bounds, indices, entries)


def _too_many() -> ModelError:
    return ModelError(
        f"These episodes take more than {MOST_STEPS:,} steps, which is the most that are kept. Ask for fewer steps or "
        "episodes, or use monte_carlo, which keeps only the returns."
    )


def _bounds(model: Model, chain: Rows, keys: Array, first: Ints, steps: int | None) -> Ints:
    """Where each episode will begin in the record. Walking twice is cheaper than growing it along the way."""
    if steps is not None and not len(model.terminal_positions):
        if steps * len(keys) > MOST_STEPS:
            raise _too_many()
        return np.arange(0, (steps + 1) * len(keys) + 1, steps + 1)
    limit = None if steps is None else min(steps, MOST_STEPS + 1)
    try:
        lengths = walks.measure(Outcomes.of_rows(chain), keys, first, terminal(model), limit, most=MOST_STEPS).lengths
    except walks.TooLong as passed:
        raise _too_many() if passed.state is None else passed.refusal(model, "Give steps= to cut it off.") from None
    return np.append(0, np.cumsum(lengths + 1))


def path_return(
    model: Model, path: Iterable[Any] | Episode, actions: Iterable[Any] | None = None, gamma: Any = None
) -> float:
    """The return r0 + gamma r1 + gamma^2 r2 + ... of a path of states, without noise.

    A reward is earned on leaving a state, so the last one adds nothing. An MDP needs `actions`, one per step, unless
    the path tells them. Where one move has several rewards, their mean counts. A move that cannot happen is refused.

    >>> path_return(sj.examples.student(), ["Class 1", "Class 2", "Class 3", "Pass", "Sleep"], gamma=0.5)
    -2.25
    """
    if isinstance(require_model(model), MarkovChain):
        raise ModelError("A MarkovChain has no rewards to sum. Use MRP(chain.P, r, gamma, states=chain.states).")
    if isinstance(path, Episode):
        return path_return(model, path.states, path.actions if actions is None else actions, gamma)
    if isinstance(path, str) or not isinstance(path, Iterable) or not (states := list(path)):
        raise ModelError(f"The path is {path!r:.60}. Give a list of states, from the first to the last.")
    chosen = [None] * (len(states) - 1) if actions is None else list(actions)
    if len(chosen) != len(states) - 1:
        raise ModelError(f"The path has {len(states) - 1} steps but {len(chosen)} actions. Give one for each step.")
    positions = model.states.positions(states).astype(np.int64)
    rewards, discount = _step_rewards(model, positions, chosen), as_gamma(model.gamma if gamma is None else gamma)
    bounds = np.array([0, len(rewards)])
    return float(discounted_sums(rewards, bounds, None if discount is None else float(discount))[0])


def _step_rewards(model: Model, positions: Ints, actions: list[Any]) -> Floats:
    """Each step may have taken the pair that its action names, or with None any pair of its state."""
    layout, source, target = model.layout, positions[:-1], positions[1:]
    if not actions:
        return np.empty(0)
    low, high = layout.offsets[source].astype(np.int64), layout.offsets[source + 1].astype(np.int64)
    if named := [step for step, action in enumerate(actions) if action is not None]:
        choices = [(state, actions[step]) for step, state in zip(named, source[named].tolist(), strict=True)]
        pair_of = {(at, action): layout.pair(model.states[at], action) for at, action in dict.fromkeys(choices)}
        low[named] = [pair_of[choice] for choice in choices]
        high[named] = low[named] + 1
    bounds = np.append(0, np.cumsum(high - low))
    steps = owners(bounds)
    pairs = np.arange(len(steps)) + (low - bounds[:-1])[steps]
    paid = _move_rewards(model.rows, pairs, target[steps])
    least, most = np.fmin.reduceat(paid, bounds[:-1]), np.fmax.reduceat(paid, bounds[:-1])
    for step in np.flatnonzero(least != most)[:1]:
        state, following = model.states.take(positions[step : step + 2])
        if np.isnan(least[step]):
            origin = f"state {state!r}" if actions[step] is None else layout.place(int(low[step]))
            raise ModelError(
                f"The path moves from {origin} to {following!r}, which has probability 0. Correct the path."
            )
        names = layout.action_labels(pairs[(steps == step) & ~np.isnan(paid)])
        raise ModelError(
            f"The actions {listing(names, len(names))} all lead from state {state!r} to {following!r}, and pay "
            "differently. Give actions=."
        )
    return least


def _move_rewards(rows: Rows, pairs: Ints, targets: Ints) -> Floats:
    """The mean reward of each pair's outcomes that lead to its target; NaN if none does."""
    moves, which = np.unique(pairs * rows.n_states + targets, return_inverse=True)
    distinct = np.unique(moves // rows.n_states)
    indptr, entries = gather(rows.indptr, distinct)
    pair = distinct[owners(indptr)]
    keys = pair * rows.n_states + rows.indices[entries]
    move = np.searchsorted(moves, keys).clip(max=len(moves) - 1)
    made = moves[move] == keys
    move, entries, pair = move[made], entries[made], pair[made]
    paid = np.full(len(moves), np.nan)
    if rows.rewards is None:
        paid[move] = rows.r[pair]
    else:
        shares = rows.p[entries] / np.bincount(move, rows.p[entries])[move]
        paid[move] = np.bincount(move, shares * rows.rewards[entries])[move]
    return paid[which]
