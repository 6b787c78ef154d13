"""Exact values by trying every deterministic policy. Shares no code with sojourn.

A model here is a list of transitions (state, action, next, p, reward) over states 0..n-1.
"""

import itertools
import math
from collections import defaultdict
from fractions import Fraction


def table_of(transitions):
    """{state: {action: (expected reward, {next: p})}} with each row divided by its exact sum."""
    outcomes = defaultdict(list)
    for state, action, successor, p, reward in transitions:
        outcomes[state, action].append((successor, Fraction(p), Fraction(reward)))
    table = defaultdict(dict)
    for (state, action), row in outcomes.items():
        mass, moves = sum(p for _, p, _ in row), defaultdict(Fraction)
        for successor, p, _ in row:
            moves[successor] += p / mass
        table[state][action] = (sum(p * reward for _, p, reward in row) / mass, {s: p for s, p in moves.items() if p})
    return dict(table)


def eliminate(equations):
    """Solve x[s] = constant + sum weights[t] x[t], given {s: (constant, weights)}."""
    left = {s: (constant, dict(weights)) for s, (constant, weights) in equations.items()}
    done = []
    while left:
        s, (constant, weights) = left.popitem()
        scale = 1 / (1 - Fraction(weights.pop(s, 0)))
        constant, weights = constant * scale, {t: w * scale for t, w in weights.items()}
        done.append((s, constant, weights))
        for other, (its_constant, its_weights) in left.items():
            if share := its_weights.pop(s, 0):
                for t, w in weights.items():
                    its_weights[t] = its_weights.get(t, 0) + share * w
                left[other] = (its_constant + share * constant, its_weights)
    x = {}
    for s, constant, weights in reversed(done):
        x[s] = constant + sum(w * x[t] for t, w in weights.items())
    return x


def reachable(chain, start):
    seen, waiting = {start}, [start]
    while waiting:
        for successor in chain[waiting.pop()][1].keys() - seen:
            seen.add(successor)
            waiting.append(successor)
    return seen


def class_gain(chain, members):
    anchor = min(members)
    until_return = {s: {t: p for t, p in chain[s][1].items() if t != anchor} for s in members}
    earned = eliminate({s: (chain[s][0], until_return[s]) for s in members})
    taken = eliminate({s: (1, until_return[s]) for s in members})
    return earned[anchor] / taken[anchor]


def chain_values(chain, gamma):
    """The values of {state: (reward, moves)}; None where a total has no limit, or is inf - inf."""
    if gamma < 1:
        return eliminate(
            {s: (r, {t: Fraction(gamma) * p for t, p in moves.items()}) for s, (r, moves) in chain.items()}
        )
    reach = {s: reachable(chain, s) for s in chain}
    recurrent = {s for s in chain if all(s in reach[t] for t in reach[s])}
    gains = eliminate({s: (class_gain(chain, reach[s]), {}) if s in recurrent else (0, chain[s][1]) for s in chain})
    totals = eliminate({s: (0, {}) if s in recurrent else chain[s] for s in chain})
    paying = {s for s in recurrent if chain[s][0]}
    return {
        s: math.copysign(math.inf, 1 if gains[s] > 0 else -1) if gains[s] else None if reach[s] & paying else totals[s]
        for s in chain
    }


def policy_values(table, policy, gamma):
    """`policy[state]` is an action or {action: probability}."""
    chain = {}
    for state, actions in table.items():
        chances = policy[state] if isinstance(policy[state], dict) else {policy[state]: 1}
        mass, reward, moves = sum(map(Fraction, chances.values())), 0, defaultdict(Fraction)
        for action, chance in chances.items():
            reward += Fraction(chance) / mass * actions[action][0]
            for successor, p in actions[action][1].items():
                moves[successor] += Fraction(chance) / mass * p
        chain[state] = (reward, dict(moves))
    values = chain_values(chain, gamma)
    return [values[state] for state in sorted(table)]


def optimal_values(table, gamma, sense="max"):
    """The best defined value of each state, and whether any policy leaves a total undefined."""
    states = sorted(table)
    policies = (dict(zip(states, actions, strict=True)) for actions in itertools.product(*(table[s] for s in states)))
    columns = list(zip(*(policy_values(table, policy, gamma) for policy in policies), strict=True))
    best = max if sense == "max" else min
    values = [best((value for value in column if value is not None), default=None) for column in columns]
    return values, any(None in column for column in columns)


def within(computed, true, bound):
    """Whether every computed value is within the bound of the true one, in exact arithmetic."""
    return all(
        t is not None and (c == t if math.inf in (abs(c), abs(t)) else abs(Fraction(c) - Fraction(t)) <= bound)
        for c, t in zip(computed, true, strict=True)
    )
