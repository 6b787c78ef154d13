"""The tabular learning rules, each written once (Sutton and Barto, Reinforcement Learning, chapters 5, 6 and 12).

`begin` and `observe` are all that a source of experience calls: `run_model` compiled, a live environment interpreted.
"""

import math
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from sojourn.kernels import drawing
from sojourn.kernels.arrays import Array, Floats, Ints, Mask
from sojourn.kernels.drawing import Alias, as_uniform, draw, random_bits
from sojourn.kernels.jit import Kernel, inline, kernel

FIRST_VISIT, EVERY_VISIT, TD, SARSA, EXPECTED_SARSA, Q_LEARNING = range(6)
GIVEN, BY_VISIT, AVERAGE, AUTOMATIC = range(4)  # where step sizes come from

# The places in `Agent.counts`. STATE is -1 between episodes.
STATE, PAIR, AGE, STEPS, EPISODES, ENDINGS, TRACED, SNAPSHOTS, FINISHED = range(9)
_FADED = 1e-8  # an eligibility trace below this is dropped


class Agent(NamedTuple):
    """What a learner knows. A cell is a state-action pair if `by_pair`, and otherwise a state."""

    rule: int
    pacing: int
    by_pair: bool
    gamma: float
    lam: float
    episode_steps: int
    offsets: Ints  # of each state's pairs
    policy: Floats  # each pair's weight under a given policy; empty for an epsilon-greedy one
    table: Floats  # per cell; -inf where an action is unavailable
    visits: Ints  # per cell: its updates so far
    traces: Floats  # per cell
    paces: Floats  # per cell: its latest step size, which its trace goes on using
    seen_in: Ints  # per cell: the last episode that met it
    cells: Ints  # those with a trace; or the episode so far, with ~cell for a visit that does not count
    rewards: Floats  # of the episode so far
    counts: Ints
    earned: Floats  # one number: the episode's plain sum of rewards
    marks: Ints  # the steps after which the values are noted, and a last one that never comes
    snapshots: Floats


class Stretch(NamedTuple):
    """The schedules for some consecutive steps, and the episodes that finish within them."""

    alphas: Floats
    epsilons: Floats
    by_visit: Floats
    finished_at: Ints
    finished_sums: Floats


class World(NamedTuple):
    """A model, as a source of experience."""

    moves: Alias
    entries: Ints  # of each side of `moves`
    paid: Floats  # per entry if `by_entry`, and otherwise per pair
    by_entry: bool
    ends: Mask
    starts: Alias
    keys: Array  # four random streams


@inline
def best_value(agent: Agent, state: Any) -> Any:
    best = -math.inf
    for pair in range(agent.offsets[state], agent.offsets[state + 1]):
        best = max(best, agent.table[pair])
    return best


@inline
def expected_value(agent: Agent, state: Any, epsilon: Any) -> Any:
    """The mean of q in a state under the agent's own behaviour."""
    total = weights = 0.0
    for pair in range(agent.offsets[state], agent.offsets[state + 1]):
        if agent.table[pair] != -math.inf:
            weight = agent.policy[pair] if len(agent.policy) else 1.0
            total += weight * agent.table[pair]
            weights += weight
    mean = total / weights if weights else math.nan  # only an overflow leaves no action
    return mean if len(agent.policy) else epsilon * mean + (1 - epsilon) * best_value(agent, state)


@inline
def state_value(agent: Agent, state: Any, epsilon: Any) -> Any:
    if not agent.by_pair:
        return agent.table[state]
    return best_value(agent, state) if agent.rule == Q_LEARNING else expected_value(agent, state, epsilon)


@inline
def choose(agent: Agent, state: Any, epsilon: Any, chance: Any) -> Any:
    """A pair, by the given policy or else epsilon-greedily with ties broken at random. `chance` is uniform."""
    low, high = agent.offsets[state], agent.offsets[state + 1]
    chosen = low
    if len(agent.policy):
        total = 0.0
        for pair in range(low, high):
            total += agent.policy[pair]
        left = chance * total
        for pair in range(low, high):
            if left >= 0 and agent.policy[pair] > 0:
                chosen = pair
            left -= agent.policy[pair]
        return chosen
    if chance < epsilon:
        floor, chance = -1.7976931348623157e308, chance / epsilon
    else:
        floor, chance = best_value(agent, state), (chance - epsilon) / (1 - epsilon)
    candidates = 0
    for pair in range(low, high):
        candidates += int(agent.table[pair] >= floor)
    skipped = min(int(chance * candidates), candidates - 1)
    for pair in range(low, high - 1):
        skipped -= int(agent.table[pair] >= floor)
        chosen += int(skipped >= 0)
    return chosen


@inline
def step_size(agent: Agent, stretch: Stretch, now: Any, cell: Any) -> Any:
    """Count one more update of a cell, and give its step size."""
    before = agent.visits[cell]
    agent.visits[cell] = before + 1
    if agent.pacing == GIVEN:
        return stretch.alphas[now]
    if agent.pacing == BY_VISIT:
        return stretch.by_visit[before]
    if agent.pacing == AVERAGE or before == 0:
        return 1 / (before + 1)
    # A value rests on others as far as `horizon` steps ahead, and must forget its early targets that much faster.
    steps = agent.counts[STEPS] + 1
    horizon = 2 * steps / (steps * (1 - agent.gamma) + agent.counts[ENDINGS] + 1)
    root = math.sqrt(before + 1)
    # That is only an average where episodes end or the policy changes, so there the steps stay larger.
    steady = len(agent.policy) > 0 and agent.rule != Q_LEARNING and agent.counts[ENDINGS] == 0
    floor = 1 / (root * math.sqrt(root)) if steady else 1 / root
    return stretch.alphas[now] * max(floor, horizon / (horizon + before))


@inline
def move_towards(agent: Agent, stretch: Stretch, now: Any, cell: Any, target: Any) -> None:
    """table += alpha (target - table), for this cell and, by their accumulating traces, those before it."""
    alpha, error = step_size(agent, stretch, now, cell), target - agent.table[cell]
    if agent.lam == 0:
        agent.table[cell] += alpha * error
        return
    traced, kept = agent.counts[TRACED], 0
    if agent.traces[cell] == 0:
        agent.cells[traced] = cell
        traced += 1
    agent.traces[cell] += 1
    agent.paces[cell] = alpha
    for place in range(traced):
        earlier = agent.cells[place]
        agent.table[earlier] += min(agent.paces[earlier] * agent.traces[earlier], 1.0) * error  # never past the target
        agent.traces[earlier] *= agent.gamma * agent.lam
        if agent.traces[earlier] < _FADED:
            agent.traces[earlier] = 0
        else:
            agent.cells[kept] = earlier
            kept += 1
    agent.counts[TRACED] = kept


@inline
def remember(agent: Agent, cell: Any, reward: Any) -> None:
    counted = agent.rule == EVERY_VISIT or agent.seen_in[cell] != agent.counts[EPISODES]
    agent.seen_in[cell] = agent.counts[EPISODES]
    agent.cells[agent.counts[AGE]] = cell if counted else ~cell
    agent.rewards[agent.counts[AGE]] = reward


@inline
def replay(agent: Agent, stretch: Stretch, now: Any, total: Any) -> None:
    """Move each remembered visit towards the return that followed it. `total` is the value of what was cut off."""
    for age in range(agent.counts[AGE], -1, -1):
        total = agent.rewards[age] + agent.gamma * total
        if agent.cells[age] >= 0:
            move_towards(agent, stretch, now, agent.cells[age], total)


@inline
def close_episode(agent: Agent, stretch: Stretch, terminated: Any, complete: Any) -> None:
    counts = agent.counts
    if complete:
        stretch.finished_at[counts[FINISHED]] = counts[STEPS]
        stretch.finished_sums[counts[FINISHED]] = agent.earned[0]
        counts[FINISHED] += 1
    for place in range(counts[TRACED]):
        agent.traces[agent.cells[place]] = 0
    counts[EPISODES] += 1
    counts[ENDINGS] += int(terminated)
    counts[STATE], counts[AGE], counts[TRACED], agent.earned[0] = -1, 0, 0, 0.0


@inline
def begin(agent: Agent, stretch: Stretch, now: Any, state: Any, chance: Any) -> None:
    """Start an episode, and choose its first action."""
    agent.counts[STATE] = state
    agent.counts[PAIR] = choose(agent, state, stretch.epsilons[now], chance)


@inline
def observe(
    agent: Agent, stretch: Stretch, now: Any, reward: Any, following: Any, terminated: Any, truncated: Any, chance: Any
) -> None:
    """Learn from the outcome of the chosen action, and choose the next. Only termination makes the future worth 0."""
    counts, epsilon = agent.counts, stretch.epsilons[now]
    cell = counts[PAIR] if agent.by_pair else counts[STATE]
    complete = terminated or truncated or counts[AGE] + 1 == agent.episode_steps
    over = complete or counts[STEPS] + 1 == agent.marks[len(agent.marks) - 2]
    ahead = 0.0
    if agent.rule == SARSA and not terminated:
        counts[PAIR] = choose(agent, following, epsilon, chance)
        ahead = agent.table[counts[PAIR]]
    elif not terminated and (over or agent.rule > EVERY_VISIT):
        ahead = state_value(agent, following, epsilon)

    if agent.rule > EVERY_VISIT:
        move_towards(agent, stretch, now, cell, reward + agent.gamma * ahead)
    else:
        remember(agent, cell, reward)
        if over:
            replay(agent, stretch, now, ahead)

    agent.earned[0] += reward
    counts[STEPS] += 1
    if over:
        close_episode(agent, stretch, terminated, complete)
    else:
        counts[STATE] = following
        counts[AGE] += 1
        if agent.rule != SARSA:
            counts[PAIR] = choose(agent, following, epsilon, chance)
    if counts[STEPS] == agent.marks[counts[SNAPSHOTS]]:
        for state in range(len(agent.offsets) - 1):
            agent.snapshots[counts[SNAPSHOTS], state] = state_value(agent, state, 0.0)
        counts[SNAPSHOTS] += 1


def _model_loop(checksum: int) -> Kernel:
    """Numba's cache sees no edit to the helpers from `drawing`, but does see a number that a kernel closes over."""

    @kernel
    def run_model(agent: Agent, stretch: Stretch, world: World, noise: Floats) -> int:
        """Live through a stretch in a model. `noise` is added to each step's reward, unless it is empty."""
        moves, entries, paid, by_entry, ends, starts, keys = world
        counts = agent.counts
        for now in range(len(stretch.epsilons)):
            step = counts[STEPS]
            if counts[STATE] < 0:
                first = np.int64(draw(starts, 0, random_bits(keys[0], step))[1])
                begin(agent, stretch, now, first, as_uniform(random_bits(keys[1], step)))
            side, following = draw(moves, counts[PAIR], random_bits(keys[2], step))
            reward = paid[entries[side]] if by_entry else paid[counts[PAIR]]
            if len(noise):
                reward += noise[now]
            chance = as_uniform(random_bits(keys[3], step))
            observe(agent, stretch, now, reward, np.int64(following), ends[following], False, chance)
        return checksum

    return run_model


run_model = _model_loop(zlib.crc32(Path(drawing.__file__).read_bytes()))
