"""Model families kept out of the tuning, to show how well the rules of the solver carry over."""

import numpy as np
from scipy import stats
from workloads import Workload, assemble


def pendulum(side: int, seed: int = 0) -> Workload:
    """Swinging up a pendulum with a weak, noisy motor, on a grid of angles and speeds."""
    angle, speed, push = np.unravel_index(np.arange(side * side * 5), (side, side, 5))
    theta, omega = 2 * np.pi * angle / side - np.pi, 16 * speed / (side - 1) - 8
    torque = (push - 2.0)[:, None] + (0.5 + 0.1 * seed) * np.arange(-1, 2)
    after = np.clip(omega[:, None] + 0.05 * (15 * np.sin(theta)[:, None] + 3 * torque), -8, 8)
    turned = np.rint(angle[:, None] + 0.05 * after * side / (2 * np.pi)) % side
    successors = turned * side + np.rint((after + 8) / 16 * (side - 1))
    r = -(theta**2) - 0.1 * omega**2 - 0.001 * (push - 2) ** 2
    return assemble(successors, np.array([0.25, 0.5, 0.25]), r, np.full(side * side, 5), 0.99)


def ward(beds: int, seed: int = 0) -> Workload:
    """Admitting planned patients beside emergencies, with several discharges of each kind a day."""
    planned, urgent, admitted = np.unravel_index(np.arange(beds * beds * 6), (beds, beds, 6))
    change = np.arange(-2, 3)
    first = np.clip(np.rint(0.93 * planned + admitted * beds / 60)[:, None] + change, 0, beds - 1)
    second = np.clip(np.rint(0.9 * urgent + 0.04 * beds)[:, None] + 2 * change, 0, beds - 1)
    weights = stats.binom.pmf(change + 2, 4, 0.5 + 0.02 * seed)
    successors = (first[:, :, None] * beds + second[:, None, :]).reshape(-1, 25)
    r = admitted - 60 * np.maximum((planned + urgent) / beds - 1, 0)
    return assemble(successors, np.outer(weights, weights).ravel(), r, np.full(beds * beds, 6), 0.995)


def dice(goal: int, seed: int = 0) -> Workload:
    """Roll again or bank the points, where a one loses the turn's: few turns to reach a goal."""
    banked, held = np.divmod(np.arange(goal * goal), goal)
    done, end = banked + held >= goal, goal * goal - 1
    rolled = banked[:, None] * goal + np.minimum(held[:, None] + np.arange(1, 7), goal - 1) * (np.arange(6) > 0)
    kept = np.repeat((banked + held)[:, None] * goal, 6, axis=1)
    successors = np.where(done[:, None, None], end, np.stack([rolled, kept], axis=1))
    r = np.where(done[:, None], 0, [-1 / 6, -1 - 0.01 * seed])
    return assemble(successors.reshape(-1, 6), np.ones(6), r, np.full(goal * goal, 2), 0.999)


def channel(ages: int, seed: int = 0) -> Workload:
    """Polling one of three sensors over lossy links, to keep their readings fresh."""
    n, strides = ages**3, ages ** np.arange(3)
    state, polled = np.divmod(np.arange(3 * n), 3)
    older = np.minimum(state[:, None] // strides % ages + 1, ages - 1)
    heard = np.array([0.9, 0.5, 0.2 + 0.01 * seed])[polled]
    successors = np.stack([older @ strides, (older * (np.arange(3) != polled[:, None])) @ strides], axis=1)
    return assemble(successors, np.stack([1 - heard, heard], axis=1), -older.sum(axis=1), np.full(n, 3), 0.99)


def search(wages: int, seed: int = 0) -> Workload:
    """Take a job or wait for an offer near the last one; a job may end."""
    wage, employed, accept = np.unravel_index(np.arange(wages * 4), (wages, 2, 2))
    spread = np.linspace(-0.15, 0.15, 30)
    offers = 2 * np.clip(np.rint(0.9 * wage[:, None] + (0.05 + spread) * wages), 0, wages - 1)
    working = (employed | accept)[:, None]
    chance = stats.norm.pdf(spread, scale=0.06 + 0.01 * seed)
    weights = np.hstack([np.where(working, 0.04, 1) * chance / chance.sum(), 0.96 * working])
    r = np.log(np.where(working[:, 0], 0.2 + wage / wages, 0.5))
    return assemble(np.column_stack([offers, 2 * wage + 1]), weights, r, np.full(2 * wages, 2), 0.98)


def puzzle(discs: int, seed: int = 0) -> Workload:
    """The towers of Hanoi with a hand that sometimes stays still: a fractal graph, and a long way to go."""
    n, strides = 3**discs, 3 ** np.arange(discs)
    state = np.arange(n)
    pegs = state[:, None] // strides % 3
    tops = np.stack([np.where(pegs == peg, np.arange(discs), discs).min(axis=1) for peg in range(3)], axis=1)
    a, b = np.array([0, 0, 1]), np.array([1, 2, 2])
    moved = np.append(strides, 0)[np.minimum(tops[:, a], tops[:, b])] * np.sign(tops[:, b] - tops[:, a]) * (b - a)
    moved[-1] = 0
    successors = np.stack([state[:, None] + moved, np.repeat(state[:, None], 3, axis=1)], axis=2)
    r = np.repeat(-1.0 * (state < n - 1), 3)
    return assemble(successors.reshape(-1, 2), np.array([0.9, 0.1 + 0.01 * seed]), r, np.full(n, 3), 0.999)


FAMILIES = {
    "pendulum": (pendulum, {"small": 16, "medium": 300, "large": 1000}),
    "ward": (ward, {"small": 12, "medium": 150, "large": 500}),
    "dice": (dice, {"small": 16, "medium": 400, "large": 1400}),
    "channel": (channel, {"small": 7, "medium": 50, "large": 110}),
    "search": (search, {"small": 150, "medium": 20_000, "large": 200_000}),
    "puzzle": (puzzle, {"small": 5, "medium": 10, "large": 13}),
}
