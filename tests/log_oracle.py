"""The statistics of `estimate`, written out transition by transition with dense matrices. Shares no product code."""

import math
from collections import namedtuple

import numpy as np
from scipy import stats

Step = namedtuple("Step", "id state reward next action time before")


def steps_of(paths):
    """Each path is a list of (state, reward, action)."""
    steps = []
    for number, path in enumerate(paths):
        for time in range(len(path) - 1):
            state, reward, action = path[time]
            steps.append(Step(number, state, reward, path[time + 1][0], action, time, steps[-1] if time else None))
    return steps


def fit(steps, n, gamma):
    C, paid = np.zeros((n, n)), np.zeros(n)
    for step in steps:
        C[step.state, step.next] += 1
        paid[step.state] += step.reward
    visits = np.maximum(C.sum(axis=1), 1)
    inverse = np.linalg.inv(np.eye(n) - gamma * C / visits[:, None])
    return C, inverse, inverse @ (paid / visits)


def share(top, bottom):
    return top / bottom if bottom else 0.0


def interval(steps, n, gamma, start, level=0.95):
    C, inverse, V = fit(steps, n, gamma)
    source, ids = np.array([step.state for step in steps]), np.array([step.id for step in steps])
    y = np.array([step.reward + gamma * V[step.next] for step in steps])
    d, count = y - V[source], C.sum(axis=1)
    m = [share(x, size) for x, size in zip(start @ inverse, count, strict=True)]
    variance = third = 0.0
    for j in np.flatnonzero(count):
        near = np.array([s == j or C[j, s] > 0 or C[s, j] > 0 for s in source])
        u = max(np.mean((y[near] - V[j]) ** 2), share(sum(d[near] ** 4), sum(d[near] ** 2)), np.mean(d**2))
        variance += m[j] ** 2 * (count[j] / max(count[j] - 1, 1) * sum(d[source == j] ** 2) + u)
        third += m[j] ** 3 * sum(d[source == j] ** 3)
    recipes = [(math.sqrt(variance), share(third, variance**1.5), stats.norm.ppf((1 + level) / 2), (-1, 1))]
    if (G := len(set(ids))) >= 2:
        psi = np.array([(np.take(m, source) * d)[ids == each].sum() for each in set(ids)])
        skew = share(sum(psi**3), sum(psi**2) ** 1.5)
        q = stats.t.ppf((1 + level) / 2, G - 1)
        recipes.append((math.sqrt(G / (G - 1) * sum(psi**2)), skew, q, (-1, 1)))
        few = sum(psi**2) ** 2 < 10 * sum(psi**4) and sum(psi**2) > 2 * sum((np.take(m, source) * d) ** 2)
        if G >= 30 and few and abs(skew) > 0.3:
            padded = sum(psi**2) + sum(psi**4) / sum(psi**2)
            recipes.append((math.sqrt(G / (G - 1) * padded), skew, q, (np.sign(skew),)))
    value, limits = start @ V, []
    for se, k, q, sides in recipes:
        h = k * (2 * q**2 + 1) / 6
        limits += [value + side * se * (q + max(side * h, 0)) for side in sides]
    return value, min(limits), max(limits)


def probability_interval(steps, j, k, level=0.95):
    own = {}
    for step in steps:
        if step.state == j:
            own.setdefault(step.id, []).append(step.next == k)
    n, g = sum(map(len, own.values())), len(own)
    p = sum(map(sum, own.values())) / n
    quantiles = [stats.norm.ppf((1 + level) / 2)]
    if g >= 2:
        f = g / (g - 1) * share(sum((sum(hits) - len(hits) * p) ** 2 for hits in own.values()), n * p * (1 - p))
        quantiles.append(stats.t.ppf((1 + level) / 2, g - 1) * math.sqrt(f))
    limits = [
        (p + z * z / (2 * n) + sign * z * math.sqrt(p * (1 - p) / n + z * z / (4 * n * n))) / (1 + z * z / n)
        for z in quantiles
        for sign in (-1, 1)
    ]
    return p, min(limits), max(limits)


def optimal_policy(steps, n, gamma):
    """By value iteration, after dropping the steps into states that are never left."""
    while len(kept := [step for step in steps if step.next in {other.state for other in steps}]) < len(steps):
        steps = kept
    pairs, V = {}, np.zeros(n)
    for step in steps:
        pairs.setdefault(step.state, {}).setdefault(step.action, []).append(step)

    def q(group):
        return sum(step.reward + gamma * V[step.next] for step in group) / len(group)

    for _ in range(80):
        for state, actions in pairs.items():
            V[state] = max(map(q, actions.values()))
    return {state: max(actions, key=lambda action: q(actions[action])) for state, actions in pairs.items()}


def cross_fitted(steps, n, gamma, fold_of):
    kept = []
    for fold in range(5):
        policy = optimal_policy([step for step in steps if fold_of(step) != fold], n, gamma)
        kept += [s for s in steps if fold_of(s) == fold and policy.get(s.state, s.action) == s.action]
    left = {step.state for step in kept}
    return kept + [step for step in steps if step.state not in left]


def score_tests(steps, n, gamma):
    """The p-value and the effect size of each test."""
    V = fit(steps, n, gamma)[2]
    residuals = [step.reward + gamma * V[step.next] - V[step.state] for step in steps]
    cuts = np.quantile([step.time for step in steps], [0.25, 0.5, 0.75])
    earlier, covariates = {}, {"order": [], "time": [], "heterogeneity": []}
    for step, d in zip(steps, residuals, strict=True):
        if before := step.before:
            covariates["order"].append([step.state, d, V[before.state], before.state == step.state, before.reward])
        covariates["time"].append([step.state, d, *(step.time > cuts)])
        past = earlier.setdefault(step.id, [])
        covariates["heterogeneity"].append([step.state, d, sum(past) / (len(past) + 1)])
        past.append(d)
    states = [step.state for step in steps]
    second_half = [2 * states[:at].count(state) >= states.count(state) for at, state in enumerate(states)]
    results = {}
    for name, rows in covariates.items():
        table, v = np.array(rows, dtype=float), np.zeros(len(rows))
        factor, late = np.zeros(len(rows)), np.array(second_half)[[name != "order" or bool(s.before) for s in steps]]
        for state in set(table[:, 0]):
            own = table[:, 0] == state
            table[own, 1:] -= table[own, 1:].mean(axis=0)
            v[own], factor[own] = np.mean(table[own, 1] ** 2), own.sum() / (own.sum() - 1)
            for half in (own & late, own & ~late):
                table[half, 2:] += table[half, 2:].mean(axis=0)
        d, x = table[:, 1], table[:, 2:]
        U, B = d @ x, x.T @ (x * (factor * (d**2 + v))[:, None]) / 2
        statistic = U @ np.linalg.pinv(B) @ U
        p = stats.chi2.sf(statistic, np.linalg.matrix_rank(B))
        p = stats.norm.sf(U[0] / math.sqrt(B[0, 0])) if name == "heterogeneity" else p
        results[name] = p, math.sqrt(statistic / len(d))
    return results
