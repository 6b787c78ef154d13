"""What the tests of files share: all that a model holds, in plain values, and models with all of it."""

from fractions import Fraction

from hypothesis import strategies as st

import sojourn as sj


def contents(model):
    """Everything that a file must keep. Labels are compared by repr, so that 1, 1.0 and "1" differ."""
    rows = model.draft.rows
    paid = rows.entry_rewards()
    moves = []
    for state in range(rows.n_states):
        pairs = model.layout.pairs_of(state)
        for pair, action in zip(pairs, model.layout.action_labels(pairs), strict=True):
            entries = range(rows.indptr[pair], rows.indptr[pair + 1])
            moves.append((state, repr(action), [(rows.indices[k], rows.given[k], paid[k]) for k in entries]))
    return {
        "kind": type(model), "states": [repr(state) for state in model.states], "moves": moves,
        "gamma": model.given_gamma, "sense": model.sense, "reward_sd": model.reward_sd, "terminal": model.terminal,
        "sets": model.sets, "start": None if model.start is None else model.start.round(14).tolist(),
    }  # fmt: skip


def full_model():
    """A model with one of everything. tests/io/data/version1.sojourn holds it."""
    rows = [
        ("idle", "wait", "idle", Fraction(1, 3), -1), ("idle", "wait", (2, "b"), Fraction(2, 3), 0.1 + 0.2),
        ("idle", 7, "=1+1", 1, 5), ((2, "b"), "wait", "idle", 0.5, 2), ((2, "b"), "wait", "idle", 0.25, 4),
        ((2, "b"), "wait", 0.5, 0.25, 2), (0.5, 7, "=1+1", 1, -3),
    ]  # fmt: skip
    return sj.MDP.from_transitions(
        rows, Fraction(9, 10), ["idle", "=1+1", (2, "b"), 0.5], terminal=["=1+1"], sense="min", reward_sd=0.5,
        start={"idle": 0.75, 0.5: 0.25}, sets={"busy": [(2, "b"), 0.5], "none": []},
    )  # fmt: skip


AWKWARD = [
    "NA", "007", "7", "on", "no", "null", "1.10", "=1+1", "'=x", "-a", "+1", "@b", "to", "reward", "probability", "p",
    "next", "<<", "#3", "a,b", "a;b", 'say "hi"', "two\nlines", " pad ", "", "é", "e\u0301!", "😀", "(0, 1)", "(end)",
    "Total", "~", "*a", "1e3", "-1", "a\tb", "a\xa0b", "_x000D_", "#N/A", "TRUE", "\x1b[0m",
]  # fmt: skip
_SMALL = st.integers(-3, 12)
_KINDS = [
    st.sampled_from(AWKWARD), _SMALL, st.tuples(_SMALL, _SMALL), st.sampled_from([0.5, 1.0, 2.0, 1.234]),
    st.one_of(st.sampled_from([*AWKWARD, 2**70, 2.5, Fraction(1, 3), frozenset({1}), ()]), _SMALL, st.dates()),
]  # fmt: skip
_REWARDS = st.one_of(_SMALL, st.floats(-1e300, 1e300), st.sampled_from([Fraction(-7, 3), 1.234, 0]))


def labels(most):
    return st.sampled_from(_KINDS).flatmap(
        lambda kind: st.lists(kind, min_size=1, max_size=most, unique_by=(lambda x: x, str))
    )


@st.composite
def models(draw):
    kind = draw(st.sampled_from([sj.MarkovChain, sj.MRP, sj.MDP, sj.MDP]))
    states, actions = draw(labels(4)), draw(labels(3))
    flags = st.lists(st.booleans(), min_size=len(states), max_size=len(states))
    ends = draw(flags)
    rows = []
    for state in (state for state, end in zip(states, ends, strict=True) if not end):
        for action in draw(st.permutations(actions))[: draw(st.integers(1, 3)) if kind is sj.MDP else 1]:
            weights = draw(st.lists(st.integers(1, 9), min_size=1, max_size=3))
            shared, exact = draw(st.none() | _REWARDS), draw(st.booleans())
            for weight in weights:
                p = Fraction(weight, sum(weights)) if exact else weight / sum(weights)
                row = (state, action, draw(st.sampled_from(states)), p, draw(_REWARDS) if shared is None else shared)
                rows.append(row if kind is sj.MDP else (state, *row[2:]) if kind is sj.MRP else (state, *row[2:4]))
    options = {"terminal": ends, "sets": draw(st.dictionaries(st.sampled_from(["goal", "1", "=x"]), flags, max_size=2))}
    options["start"] = draw(st.sampled_from([None, {states[-1]: 1}, dict.fromkeys(states, 1)]))
    if kind is not sj.MarkovChain:
        options |= {"sense": draw(st.sampled_from(["max", "min"])), "reward_sd": draw(st.sampled_from([0, 1.125]))}
    return kind.from_transitions(rows, draw(st.sampled_from([None, 0, 0.9, 1, Fraction(2, 3)])), states, **options)
