"""Model families kept out of the tuning, to show how well the rules of the solver carry over."""

import numpy as np
from workloads import Workload, assemble


def racetrack(side: int, seed: int = 0) -> Workload:
    """Steering by acceleration round a ring, on tyres that sometimes slip; leaving the track stops the car."""
    shape = side, side, 7, 7
    x, y, dx, dy, push = np.unravel_index(np.arange(side * side * 49 * 9), (*shape, 9))

    def after(ax: np.ndarray, ay: np.ndarray) -> np.ndarray:
        vx, vy = np.clip(dx + ax, 0, 6), np.clip(dy + ay, 0, 6)
        nx, ny = x + vx - 3, y + vy - 3
        on = abs(np.hypot(nx - side / 2, ny - side / 2) / side - 0.33) < 0.14
        return np.ravel_multi_index(np.where(on, [nx, ny, vx, vy], [x, y, 0 * x + 3, 0 * x + 3]), shape)

    successors = np.stack([after(push // 3 - 1, push % 3 - 1), after(0 * x, 0 * x)], axis=1)
    r = ((x - side / 2) * (dy - 3) - (y - side / 2) * (dx - 3)) / side
    return assemble(successors, np.array([0.9, 0.1 + 0.01 * seed]), r, np.full(len(x) // 9, 9), 0.98)


def glucose(levels: int, seed: int = 0) -> Workload:
    """Dosing insulin, which acts with a lag, against meals that come at random."""
    active = levels // 4
    sugar, insulin, dose = np.unravel_index(np.arange(levels * active * 4), (levels, active, 4))
    meals = np.array([-0.01, 0, 0.01, 0.08, 0.2]) * levels
    then = np.clip(np.rint((0.99 * sugar + 0.006 * levels - 0.2 * insulin)[:, None] + meals), 0, levels - 1)
    left = np.minimum(np.rint(0.85 * insulin + dose * active / 25), active - 1)
    weights = np.array([0.25, 0.4, 0.25, 0.07, 0.03 + 0.01 * seed])
    r = -(np.log((sugar + 5) / (0.3 * levels)) ** 2)
    return assemble(then * active + left[:, None], weights, r, np.full(levels * active, 4), 0.99)


def cache(items: int, seed: int = 0) -> Workload:
    """Which of three cached items to evict for the one just asked for, under a skewed demand."""
    n, strides = items**4, items ** np.arange(4)
    state, slot = np.divmod(np.arange(4 * n), 4)
    held = state[:, None] // strides % items
    hit = (held[:, 1:] == held[:, :1]).any(axis=1)
    held[np.arange(4 * n), slot] = held[:, 0]
    successors = (held[:, 1:] @ strides[1:])[:, None] + np.arange(items)
    weights = 1 / (1 + np.arange(items)) ** (0.8 + 0.1 * seed)
    return assemble(successors, weights, hit - 0.2 * (slot > 0), np.full(n, 4), 0.99)


def lights(cars: int, seed: int = 0) -> Workload:
    """Holding or switching a traffic light between two roads; a switch wastes a step."""
    main, side, green, switch = np.unravel_index(np.arange(cars * cars * 4), (cars, cars, 2, 2))
    served = 2 * (1 - switch)[:, None] * (green[:, None] == np.arange(2))
    first = np.clip((main - served[:, 0])[:, None] + [0, 0, 1, 1], 0, cars - 1)
    second = np.clip((side - served[:, 1])[:, None] + [0, 1, 0, 1], 0, cars - 1)
    successors = (first * cars + second) * 2 + (green ^ switch)[:, None]
    weights = np.outer([0.3, 0.7], [0.5, 0.5 + 0.02 * seed]).ravel()
    return assemble(successors, weights, -(main + side) / cars, np.full(cars * cars * 2, 2), 0.998)


def portfolio(fortunes: int, seed: int = 0) -> Workload:
    """Choosing what to spend and how much to risk, through booms and slumps."""
    wealth, market, spend, risk = np.unravel_index(np.arange(fortunes * 3 * 25), (fortunes, 3, 5, 5))
    money, shocks = np.exp(6 * wealth / fortunes), np.array([-1.7, 0, 1.7])
    growth = 1.01 + (risk / 4)[:, None] * (0.03 * market[:, None] + (0.15 + 0.01 * seed) * shocks)
    kept = np.log((money * (0.98 - 0.02 * spend))[:, None] * growth + 0.1)
    successors = 3 * np.clip(np.rint(kept * fortunes / 6), 0, fortunes - 1)[:, :, None] + np.arange(3)
    weights = np.array([1, 4, 1])[:, None] * (1 + 12 * np.eye(3))[market][:, None, :]
    r = -1 / (money * (0.02 + 0.02 * spend))
    return assemble(successors.reshape(-1, 9), weights.reshape(-1, 9), r, np.full(fortunes * 3, 25), 0.96)


FAMILIES = {
    "racetrack": (racetrack, {"small": 3, "medium": 40, "large": 120}),
    "glucose": (glucose, {"small": 32, "medium": 600, "large": 2000}),
    "cache": (cache, {"small": 4, "medium": 14, "large": 24}),
    "lights": (lights, {"small": 12, "medium": 200, "large": 700}),
    "portfolio": (portfolio, {"small": 60, "medium": 5000, "large": 50_000}),
}
