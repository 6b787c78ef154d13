"""Families from operations: storage, harvests, pricing, pursuit, routing and recommending."""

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


FAMILIES = {
    "battery": (battery, {"small": 2, "medium": 150, "large": 1500}),
    "fishery": (fishery, {"small": 200, "medium": 20_000, "large": 200_000}),
    "seats": (seats, {"small": 2, "medium": 600, "large": 6000}),
    "chase": (chase, {"small": 4, "medium": 17, "large": 30}),
    "dispatch": (dispatch, {"small": 4, "medium": 16, "large": 30}),
    "playlist": (playlist, {"small": 300, "medium": 80_000, "large": 800_000}),
}
