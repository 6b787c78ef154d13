"""How often the 95% intervals of `estimate` hold the truth, on simulated logs.

python benchmarks/interval_coverage.py [logs per scenario] [part of a scenario's name]
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import sojourn as sj

STUDY = np.array([[0.55, 0.40, 0.05], [0.15, 0.55, 0.30], [0.05, 0.10, 0.85]])
RARE = np.block([[0.99 * STUDY, np.full((3, 1), 0.01)], [np.array([[0.3, 0.2, 0.2, 0.3]])]])
CHURN = np.array([[0.6, 0.25, 0.05, 0.1], [0.1, 0.7, 0.15, 0.05], [0.05, 0.15, 0.77, 0.03], [0, 0, 0, 1]])
STICKY = np.array([[0.96, 0.03, 0.01], [0.01, 0.97, 0.02], [0.01, 0.01, 0.98]])
WALK = 0.2 * np.eye(50) + 0.4 * (np.eye(50, k=1) + np.eye(50, k=-1)) + np.diag([0.4] + [0] * 48 + [0.4])
TESTS = {"order", "time", "heterogeneity"}


# Each draws rewards, one row per id, whose mean over all ids is `means`.
def normal(rng, means):
    return means + rng.normal(size=means.shape)


def lognormal(rng, means, sd=1.5):
    return means * rng.lognormal(-(sd**2) / 2, sd, means.shape)


def big_earners(rng, means):
    return lognormal(rng, means, 0.75) * np.where(rng.random((len(means), 1)) < 0.05, 8, 1) / 1.35


def own_levels(rng, means):
    return normal(rng, means) + rng.normal(size=(len(means), 1))


def rare_rewards(rng, means):
    return (rng.random(means.shape) < means).astype(float)


def shifted_halfway(rng, means):
    return normal(rng, means) + np.where(np.arange(means.shape[1]) < means.shape[1] / 2, -0.5, 0.5)


@dataclass
class Scenario:
    ids: int
    rows: tuple[int, int]  # the fewest and the most of an id
    P: np.ndarray = field(default_factory=STUDY.copy)
    r: tuple = (-1, 2, 5)
    gamma: float = 0.9
    rewards: Callable = normal
    terminal: tuple = ()

    def values(self):
        live = ~np.isin(np.arange(len(self.P)), self.terminal)
        return np.linalg.solve(np.eye(len(self.P)) - self.gamma * self.P * live[:, None], self.r)

    def fits(self, logs, seed):
        rng, n = np.random.default_rng(seed), len(self.P)
        paths = np.empty((self.rows[1], logs * self.ids), dtype=np.int8)
        paths[0], ladder = rng.integers(n - len(self.terminal), size=paths.shape[1]), self.P.cumsum(axis=1)
        rungs = (ladder + np.arange(n)[:, None]).ravel()
        for time in range(1, len(paths)):
            paths[time] = np.searchsorted(rungs, paths[time - 1] + rng.random(paths.shape[1])) % n
        for states in paths.T.reshape(logs, self.ids, -1):
            seen = np.arange(self.rows[1]) < rng.integers(*self.rows, (self.ids, 1), endpoint=True)
            reward = self.rewards(rng, np.asarray(self.r, dtype=float)[states])
            log = {"id": np.nonzero(seen)[0], "state": states[seen], "reward": reward[seen]}
            yield sj.estimate(log, gamma=self.gamma, terminal=self.terminal, states=n, dead_ends="censor")


SCENARIOS = {
    "One id, 200 rows": Scenario(1, (200, 200)),
    "One id, 5,000 rows": Scenario(1, (5000, 5000)),
    "500 ids of 2-6 rows": Scenario(500, (2, 6)),
    "A rare fourth state, 300 rows": Scenario(1, (300, 300), RARE, (-1, 2, 5, -4)),
    "gamma 0.99, 500 rows": Scenario(1, (500, 500), gamma=0.99),
    "Churn, gamma 1, 200 ids": Scenario(200, (6, 24), CHURN, (2, 5, 9, 0), 1, terminal=(3,)),
    "Churn, gamma 1, 15 ids": Scenario(15, (6, 24), CHURN, (2, 5, 9, 0), 1, terminal=(3,)),
    "5% of 200 ids earn eightfold": Scenario(200, (10, 40), r=(1, 2, 5), rewards=big_earners),
    "5% of 40 ids earn eightfold": Scenario(40, (10, 40), r=(1, 2, 5), rewards=big_earners),
    "50-state walk, rising rewards": Scenario(100, (10, 30), WALK, tuple(np.linspace(0, 5, 50))),
    "50-state walk, rare 0/1 rewards": Scenario(
        100, (10, 30), WALK, tuple(np.linspace(0.01, 0.05, 50)), rewards=rare_rewards
    ),
    "Sticky chain, 400 rows": Scenario(1, (400, 400), STICKY, gamma=0.95),
    "Lognormal rewards, 200 rows": Scenario(1, (200, 200), r=(1, 2, 5), rewards=lognormal),
    "5 alike ids": Scenario(5, (200, 200)),
    "2 alike ids": Scenario(2, (500, 500)),
    "5 ids with their own levels": Scenario(5, (200, 200), rewards=own_levels),
    "Rewards shift halfway, 2,000 rows": Scenario(1, (2000, 2000), rewards=shifted_halfway),
}


def holds(lower, upper, truth):
    return (np.asarray(lower) <= truth) & (truth <= np.asarray(upper))


def study(scenario, logs, seed=0):
    """Percentages: coverage of V (mean and worst state), P and r, and the most often that one test was flagged.

    P, r and the tests are scored on every third log. A state that a log lacks is not scored.
    """
    truth, r = scenario.values(), np.asarray(scenario.r)
    hits, tries, moves, means, flags = np.zeros(len(truth)), np.zeros(len(truth)), [], [], []
    for number, fit in enumerate(scenario.fits(logs, seed)):
        states = np.asarray(fit.states)
        hits[states] += holds(fit.lower, fit.upper, truth[states])
        tries[states] += 1
        if number % 3 == 0:
            table, paid = fit.transitions(), fit.rewards()
            chance = scenario.P[table["state"], table["next_state"]]
            moves.append(holds(table["lower"], table["upper"], chance)[chance > 0].mean())
            means.append(holds(paid["lower"], paid["upper"], r[paid["state"]]).mean())
            found = {finding.code for finding in fit.diagnostics}
            flags.append([test in found for test in TESTS])
    covered = np.delete(hits, scenario.terminal or []) / np.delete(tries, scenario.terminal or [])
    figures = covered.mean(), covered.min(), np.mean(moves), np.mean(means), np.mean(flags, axis=0).max()
    return dict(zip(("V", "worst", "P", "r", "flagged"), 100 * np.array(figures), strict=True))


def study_decisions(spread, logs, seed=0):
    """8 states and 4 actions whose rewards differ by `spread`, logged at random by 100 ids of 20 rows."""
    rng = np.random.default_rng(seed)
    P = np.repeat(rng.dirichlet(np.ones(8), (8, 1)), 4, axis=1)
    model = sj.MDP(P, rng.normal(size=(8, 1)) + spread * rng.normal(size=(8, 4)), 0.9, reward_sd=1)
    best, scores = sj.solve(model).values, []
    for number in range(logs):
        episodes = sj.simulate(model, np.ones(8), 19, 100, "uniform", seed=seed * logs + number)
        fit = sj.estimate(episodes, gamma=0.9)
        plain, earned = fit.evaluate(fit.policy), sj.evaluate(model, dict(fit.policy)).values
        cases = (fit, best), (fit, earned), (plain, best)
        scores.append([holds(each.lower, each.upper, truth).mean() for each, truth in cases])
    return dict(zip(("optimum", "policy", "plain"), 100 * np.mean(scores, axis=0), strict=True))


def report(results):
    for number, (name, figures) in enumerate(results):
        if number == 0:
            print(f"\n{'':<36}" + "".join(f"{heading:>9}" for heading in figures))
        print(f"{name:<36}" + "".join(f"{figure:>9.1f}" for figure in figures.values()), flush=True)


def main(logs=2000, part=""):
    chosen = [(seed, name) for seed, name in enumerate(SCENARIOS) if part in name]
    report((name, study(SCENARIOS[name], int(logs), seed)) for seed, name in chosen)
    spreads = {"Actions all tied": 0, "Actions close": 0.15, "Actions far apart": 1}
    report((name, study_decisions(spread, int(logs) // 4)) for name, spread in spreads.items() if part in name)


if __name__ == "__main__":
    main(*sys.argv[1:])
