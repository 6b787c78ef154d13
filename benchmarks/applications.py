"""Families from the textbooks of control, economics and operations research."""

import numpy as np
from scipy import stats
from workloads import Workload, assemble, grid_moves


def warehouse(side: int, seed: int = 0) -> Workload:
    """Three products that share one restocking van: a lattice in three dimensions."""
    rng = np.random.default_rng(seed)
    n, strides = side**3, side ** np.arange(3)
    stock = np.arange(n)[:, None] // strides % side
    filled = np.minimum(stock[:, None, :] + 4 * np.eye(4, 3, dtype=int), side - 1)
    sold = np.maximum(filled[:, :, None, :] - np.eye(4, 3, dtype=int), 0)
    demand = np.append(rng.uniform(0.2, 0.3, 3), 0.25)
    r = (filled > 0) @ (3 * demand[:3]) - 0.01 * filled.sum(axis=2) - np.array([1, 1, 1, 0])
    return assemble((sold @ strides).reshape(-1, 4), demand, r, np.full(n, 4), 0.999)


def web(n: int, seed: int = 0) -> Workload:
    """Links whose targets follow a power law: a few hubs, and two to six choices a page."""
    rng = np.random.default_rng(seed)
    actions = rng.integers(2, 7, n)
    pairs = int(actions.sum())
    successors = rng.permutation(n)[(n * rng.random((pairs, 5)) ** 4).astype(int)]
    return assemble(successors, rng.random((pairs, 5)) ** 2 + 0.01, rng.exponential(size=pairs), actions, 0.97)


def fleet(machines: int, seed: int = 0) -> Workload:
    """Machines with four grades of wear and one mechanic: a product of small chains."""
    rng = np.random.default_rng(seed)
    n, strides = 4**machines, 4 ** np.arange(machines)
    choices = np.eye(machines + 1, machines, dtype=int)
    wear = (np.arange(n)[:, None] // strides % 4)[:, None, :] * (1 - choices)
    after = np.minimum(wear[:, :, None, :] + choices, 3) @ strides
    r = -(wear**2) @ rng.uniform(0.1, 0.3, machines) - 2 * choices.sum(axis=1)
    weights = np.append(rng.uniform(0.02, 0.08, machines), 0.6)
    return assemble(after.reshape(-1, machines + 1), weights, r, np.full(n, machines + 1), 0.995)


def trial(patients: int, seed: int = 0) -> Workload:
    """Learning a treatment's success rate, or settling for a known one: a triangle of counts that only grow."""
    known = np.random.default_rng(seed).uniform(0.55, 0.65)
    seen, wins = np.tril_indices(patients)
    state, mean, last = np.arange(len(seen)), (wins + 1) / (seen + 2), seen == patients - 1
    tried = np.where(last[:, None], state[:, None], (state + seen + 1)[:, None] + np.arange(2))
    successors = np.stack([tried, np.stack([state, state], axis=1)], axis=1).reshape(-1, 2)
    r = np.stack([mean, np.full(len(mean), known)], axis=1)
    weights = np.repeat(np.stack([1 - mean, mean], axis=1), 2, axis=0)
    return assemble(successors, weights, r, np.full(len(state), 2), 0.998)


def hill_car(side: int, seed: int = 0) -> Workload:
    """An underpowered car in a valley, interpolated on a grid: values spiral outwards."""
    x, speed = (
        each.reshape(-1, 1) for each in np.meshgrid(*np.linspace([-1.2, -0.07], [0.6, 0.07], side).T, indexing="ij")
    )
    speed = np.clip(speed + 0.001 * np.arange(-1, 2) - 0.0025 * np.cos(3 * x), -0.07, 0.07)
    arrived = np.broadcast_to(x >= 0.5 - 0.01 * seed, speed.shape)
    places = np.stack([(np.clip(x + speed, -1.2, 0.6) + 1.2) / 1.8, (speed + 0.07) / 0.14]) * (side - 1 - 1e-9)
    (row, column), (down, across) = np.divmod(places, 1)
    successors = (row * side + column).astype(int)[..., None] + [0, 1, side, side + 1]
    weights = np.stack([(1 - down) * (1 - across), (1 - down) * across, down * (1 - across), down * across], axis=-1)
    successors[arrived] = side * side - 1
    return assemble(successors.reshape(-1, 4), weights.reshape(-1, 4), arrived - 1.0, np.full(side * side, 3), 0.995)


def engine(miles: int, seed: int = 0) -> Workload:
    """Keep a bus engine or replace it: mileage jumps ahead at random, and resets."""
    rng = np.random.default_rng(seed)
    jumps, mileage = np.arange(0, 60, 6), np.arange(miles)
    after = np.minimum(
        np.stack([mileage, 0 * mileage], axis=1)[..., None] + jumps * (1 + miles // 20_000) + 1, miles - 1
    )
    r = -np.stack([4 * mileage / miles, np.full(miles, 60.0)], axis=1)
    return assemble(after.reshape(-1, 10), rng.random(10) + 0.2, r, np.full(miles, 2), 0.9999)


def firm(capital: int, seed: int = 0) -> Workload:
    """Investment with adjustment costs under persistent demand: a few steps up or down, and a wide shock."""
    levels, steps = 21, np.arange(-5, 6)
    stock, level, step = np.unravel_index(np.arange(capital * levels * len(steps)), (capital, levels, len(steps)))
    after = np.clip(stock + steps[step], 0, capital - 1)
    drift = stats.norm.pdf(np.arange(levels) - 10 - 0.9 * (np.arange(levels)[:, None] - 10), scale=1.5 + 0.1 * seed)
    size = 20 * stock / capital
    r = (10 - size + 0.3 * (level - 10)) * size - size - 25 * (20 * (after - stock) / capital) ** 2
    return assemble(after[:, None] * levels + np.arange(levels), drift[level], r, np.full(capital * levels, 11), 0.96)


def maze(side: int, seed: int = 0) -> Workload:
    """Certain moves between walls, with one reward at the exit."""
    rng = np.random.default_rng(seed)
    n = side * side
    moves = grid_moves(side)
    wall = rng.random(n) < 0.3
    goal = n // 2 + side // 2
    wall[goal - 3 : goal + 4] = False
    moves = np.where(wall[moves], np.arange(n)[:, None], moves)
    moves[goal] = goal
    r = (moves == goal) * (np.arange(n) != goal)[:, None]
    return assemble(moves.reshape(-1, 1), np.ones(1), r, np.full(n, 4), 0.99)


def gambler(goal: int, seed: int = 0) -> Workload:
    """Stake any part of a fortune on a biased coin: many actions, two outcomes, many ties."""
    actions = np.maximum(np.minimum(np.arange(goal + 1), goal - np.arange(goal + 1)), 1)
    fortune = np.repeat(np.arange(goal + 1), actions)
    stake = (np.arange(len(fortune)) - np.repeat(np.cumsum(actions) - actions, actions) + 1) * (fortune % goal > 0)
    win = 0.45 + 0.01 * seed
    r = win * ((fortune + stake == goal) & (stake > 0))
    return assemble(np.stack([fortune - stake, fortune + stake], axis=1), np.array([1 - win, win]), r, actions, 0.999)


def platelets(most: int, seed: int = 0) -> Workload:
    """Stock that spoils in four days, issued oldest first: the state is a shift register of orders."""
    n, demand = most**4, np.arange(12)
    stock = np.stack(np.unravel_index(np.arange(n), (most,) * 4), axis=1)  # oldest first
    left = np.diff(np.maximum(stock.cumsum(axis=1)[:, None, :] - demand[:, None], 0), axis=2, prepend=0)
    pmf = stats.poisson.pmf(demand, 0.45 * most + 0.1 * seed)
    pmf /= pmf.sum()
    after = (left[..., 1:] @ most ** np.arange(3, 0, -1))[:, None, :] + np.arange(most)[:, None]
    cost = (7 * left[..., 0] + left.sum(axis=2) * 0.2 + 9 * np.maximum(demand - stock.sum(axis=1)[:, None], 0)) @ pmf
    return assemble(after.reshape(-1, 12), pmf, -cost[:, None] - 3 * np.arange(most), np.full(n, most), 0.99)


def epidemic(people: int, seed: int = 0) -> Workload:
    """Susceptible and infected counts with waning immunity, and three strengths of lockdown: a damped spiral."""
    side = people + 1
    well, ill, strength = np.unravel_index(np.arange(side * side * 3), (side, side, 3))
    here, rest = well * side + ill, np.maximum(people - well - ill, 0)
    catch = (0.5 + 0.01 * seed) * (1 - 0.3 * strength) * well * (ill + 0.2) / people**2 * (ill < people)
    weights = np.stack([catch, 0.15 * ill / people, 0.03 * rest / people], axis=1)
    weights = np.column_stack([weights, 1 - weights.sum(axis=1)])
    successors = np.clip(here[:, None] + [1 - side, -1, side, 0], 0, side * side - 1)
    return assemble(successors, weights, -ill / people - 0.03 * strength**2, np.full(side * side, 3), 0.9995)


def network(computers: int, seed: int = 0) -> Workload:
    """A ring of computers that fail beside failed neighbours, and one reboot a step: a hypercube."""
    n, bits = 2**computers, 1 << np.arange(computers)
    choices = np.append(bits, 0)[::2]
    fixed = (np.arange(n)[:, None] | choices).reshape(-1, 1)
    up = (fixed & bits) > 0
    weights = np.where(up, 0.01 + 0.04 * ~np.roll(up, 1, axis=1), 0.005 + 0.001 * seed)
    r = up.sum(axis=1) - 0.5 * np.tile(choices > 0, n)
    return assemble(
        np.hstack([fixed ^ bits, fixed]),
        np.column_stack([weights, 1 - weights.sum(axis=1)]),
        r,
        np.full(n, len(choices)),
        0.95,
    )


def tangle(n: int, seed: int = 0) -> Workload:
    """Two random successors, one of them likely: no locality, and slow to mix."""
    rng = np.random.default_rng(seed)
    return assemble(
        rng.integers(n, size=(3 * n, 2)),
        rng.random((3 * n, 2)) ** 3 + 1e-3,
        rng.normal(size=3 * n),
        np.full(n, 3),
        0.999,
    )


def gossip(n: int, seed: int = 0) -> Workload:
    """A walk on a ring with a few shortcuts, and no choices."""
    rng = np.random.default_rng(seed)
    successors = (np.arange(n)[:, None] + [-2, -1, 1, 2]) % n
    successors = np.where(rng.random((n, 4)) < 0.02, rng.integers(n, size=(n, 4)), successors)
    return assemble(successors, np.ones(4), rng.random(n), np.ones(n, dtype=int), 0.99)


def option(prices: int, seed: int = 0) -> Workload:
    """Exercise a put or wait, while price and volatility both wander: optimal stopping."""
    levels = 40
    n = prices * levels
    price, level = np.divmod(np.arange(n), levels)
    moves = np.array([(a, b) for a in (-1, 0, 1) for b in (-1, 0, 1)])
    wait = np.clip(price[:, None] + moves[:, 0] * (1 + level[:, None] // 8), 0, prices - 1) * levels + np.clip(
        level[:, None] + moves[:, 1], 0, levels - 1
    )
    successors = np.vstack([np.stack([wait, np.full_like(wait, n)], axis=1).reshape(-1, 9), np.full(9, n)])
    r = np.append(np.stack([0 * price, np.maximum(1 - np.exp(3 * (price / prices - 0.6)), 0)], axis=1), 0)
    return assemble(successors, np.ones(9) + 0.01 * seed * np.arange(9), r, np.append(np.full(n, 2), 1), 0.9995)


def torus(n: int, seed: int = 0) -> Workload:
    """A slippery torus with rewards everywhere and a short horizon."""
    rng = np.random.default_rng(seed)
    side = int(n**0.5)
    y, x = np.divmod(np.arange(side * side), side)
    moves = np.stack(
        [(y + dy) % side * side + (x + dx) % side for dy, dx in [(-1, 0), (0, 1), (1, 0), (0, -1)]], axis=1
    )
    weights = np.tile(0.1 + 0.6 * np.eye(4), (side * side, 1))
    return assemble(
        np.repeat(moves, 4, axis=0), weights, np.repeat(rng.normal(size=side * side), 4), np.full(side * side, 4), 0.9
    )


FAMILIES = {
    "warehouse": (warehouse, {"small": 6, "medium": 40, "large": 90}),
    "web": (web, {"small": 300, "medium": 100_000, "large": 1_000_000}),
    "fleet": (fleet, {"small": 3, "medium": 7, "large": 9}),
    "trial": (trial, {"small": 20, "medium": 500, "large": 1800}),
    "hill_car": (hill_car, {"small": 16, "medium": 300, "large": 1000}),
    "engine": (engine, {"small": 300, "medium": 100_000, "large": 1_000_000}),
    "firm": (firm, {"small": 12, "medium": 600, "large": 5000}),
    "maze": (maze, {"small": 16, "medium": 300, "large": 1000}),
    "gambler": (gambler, {"small": 100, "medium": 2000, "large": 8000}),
    "platelets": (platelets, {"small": 4, "medium": 12, "large": 18}),
    "epidemic": (epidemic, {"small": 15, "medium": 250, "large": 800}),
    "network": (network, {"small": 8, "medium": 14, "large": 17}),
    "tangle": (tangle, {"small": 300, "medium": 100_000, "large": 1_000_000}),
    "gossip": (gossip, {"small": 300, "medium": 200_000, "large": 2_000_000}),
    "option": (option, {"small": 8, "medium": 2000, "large": 20_000}),
    "torus": (torus, {"small": 300, "medium": 100_000, "large": 1_000_000}),
}
