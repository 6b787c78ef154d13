"""Families from operations research, control and games."""

import numpy as np
from scipy import stats
from workloads import Workload, assemble


def battery(charges: int, seed: int = 0) -> Workload:
    """Buying and selling power through the day, at a price that reverts to its mean."""
    hours, prices, flows = 24, 15, np.arange(-3, 4)
    shape = hours, charges, prices, len(flows)
    hour, charge, price, flow = np.unravel_index(np.arange(np.prod(shape)), shape)
    after = np.clip(charge + flows[flow] * (1 + charges // 40), 0, charges - 1)
    moves = np.clip(price[:, None] + np.arange(-2, 3), 0, prices - 1)
    weights = stats.norm.pdf(np.arange(-2, 3) + 0.15 * (price[:, None] - 7), scale=1 + 0.1 * seed)
    cost = (20 + price + 6 * np.sin(hour / hours * 2 * np.pi)) * np.where(after > charge, 1.05, 0.95)
    successors = (((hour + 1) % hours * charges + after) * prices)[:, None] + moves
    return assemble(successors, weights, cost * (charge - after) / charges, np.full(len(hour) // 7, 7), 0.999)


def fishery(stocks: int, seed: int = 0) -> Workload:
    """Harvesting a share of a stock that grows back logistically, with noise."""
    stock, share = np.divmod(np.arange(stocks * 20), 20)
    left = stock / stocks * (1 - share / 25)
    grown = (left + 0.4 * left * (1 - left))[:, None] * np.exp(np.linspace(-0.2, 0.2, 9))
    successors = np.clip(np.rint(grown * stocks), 1, stocks - 1)
    weights = stats.norm.pdf(np.linspace(-2, 2, 9), scale=1 + 0.1 * seed)
    return assemble(successors, weights, np.sqrt(stock / stocks - left), np.full(stocks, 20), 0.97)


def seats(days: int, seed: int = 0) -> Workload:
    """Pricing the seats of one flight, period by period until it leaves."""
    cabin, fares = 180, np.linspace(40, 400, 10)
    day, left, fare = np.unravel_index(np.arange(days * cabin * 10), (days, cabin, 10))
    sale = (0.4 + 0.01 * seed) * np.exp(-fares[fare] / (100 + 150 * day / days)) * (left > 0) * (day < days - 1)
    successors = (np.minimum(day + 1, days - 1) * cabin)[:, None] + np.stack([left, np.maximum(left - 1, 0)], axis=1)
    weights = np.stack([1 - sale, sale], axis=1)
    return assemble(successors, weights, sale * fares[fare], np.full(days * cabin, 10), 0.9999)


def chase(side: int, seed: int = 0) -> Workload:
    """Catching prey that wanders on a torus and reappears in a corner: two positions make a state."""
    cells = side * side
    y, x = np.divmod(np.arange(cells), side)
    steps = [(0, 0), (-1, 0), (0, 1), (1, 0), (0, -1)]
    moves = np.stack([(y + dy) % side * side + (x + dx) % side for dy, dx in steps], axis=1)
    hunter, prey, action = np.unravel_index(np.arange(cells * cells * 5), (cells, cells, 5))
    caught = moves[hunter, action] == prey
    successors = moves[hunter, action][:, None] * cells + np.where(caught[:, None], 0, moves[prey])
    weights = np.array([2 + seed, 1.0, 1.0, 1.0, 1.0])
    return assemble(successors, weights, caught - 0.01 * (action > 0), np.full(cells * cells, 5), 0.98)


def dispatch(room: int, seed: int = 0) -> Workload:
    """Sending each arrival to one of four queues of unequal speed."""
    n, strides = room**4, room ** np.arange(4)
    state, choice = np.divmod(np.arange(4 * n), 4)
    lengths = state[:, None] // strides % room
    full = lengths[np.arange(4 * n), choice] == room - 1
    successors = np.column_stack([state + strides[choice] * ~full, state[:, None] - strides * (lengths > 0)])
    weights = np.array([0.4 + 0.01 * seed, 0.2, 0.15, 0.15, 0.1])
    return assemble(successors, weights, -lengths.sum(axis=1) / room - 5 * full, np.full(n, 4), 0.995)


def playlist(songs: int, seed: int = 0) -> Workload:
    """Offering one of ten songs near in taste; the listener takes it, skips to a hit, or starts afresh."""
    rng = np.random.default_rng(seed)
    offered = (np.repeat(np.arange(songs), 10) + rng.integers(-500, 500, 10 * songs)) % songs
    successors = np.column_stack([offered, rng.integers(100, size=(10 * songs, 2)), np.zeros(10 * songs)])
    taken = rng.beta(8, 1.5, 10 * songs)
    weights = np.column_stack([taken, np.outer(1 - taken, [0.45, 0.45, 0.1])])
    return assemble(successors, weights, taken * rng.random(songs)[offered], np.full(songs, 10), 0.99)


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
    "battery": (battery, {"small": 2, "medium": 150, "large": 1500}),
    "fishery": (fishery, {"small": 200, "medium": 20_000, "large": 200_000}),
    "seats": (seats, {"small": 2, "medium": 600, "large": 6000}),
    "chase": (chase, {"small": 4, "medium": 17, "large": 30}),
    "dispatch": (dispatch, {"small": 4, "medium": 16, "large": 30}),
    "playlist": (playlist, {"small": 300, "medium": 80_000, "large": 800_000}),
    "pendulum": (pendulum, {"small": 16, "medium": 300, "large": 1000}),
    "ward": (ward, {"small": 12, "medium": 150, "large": 500}),
    "dice": (dice, {"small": 16, "medium": 400, "large": 1400}),
    "channel": (channel, {"small": 7, "medium": 50, "large": 110}),
    "search": (search, {"small": 150, "medium": 20_000, "large": 200_000}),
    "puzzle": (puzzle, {"small": 5, "medium": 10, "large": 13}),
}
