"""The bias of a chain: how much more a start earns than its gain accounts for, with a proven bound."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from sojourn.backends.choice import open_backend
from sojourn.graph.end_components import EndComponents, end_components
from sojourn.graph.reach import Graph
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats, Ints
from sojourn.models.rows import Rows
from sojourn.solvers.arithmetic import Floating
from sojourn.solvers.gains import best_gains
from sojourn.solvers.plain_gain import quick_wait
from sojourn.solvers.potential import Groups, Width, settle

_FINEST = Width(1e-15, floor=1e-20)
_ROUGH = Width(0.5, floor=0.0)
_VISITS_LEAK = 1e-8
_MEAN_SHARE = 1e-12  # of the span of the relative values: how well their mean must be known
_CROWD_STEPS = 4  # after which a chain that mixes fast shows where it gathers
_SHORT_WAIT = 100  # steps per state, up to which a better anchor is not worth looking for


def find_bias(chain: Rows, floating: Floating) -> tuple[Floats, float]:
    """The h with g + h = r + P h and long-run mean 0, and a bound on its error, which may be inf.

    For any h, the bias is h less its long-run mean, plus the bias of the rewards e = r - g + P h - h. If e has the
    width w, and one chosen state of some recurrent class is at most T expected steps away, the last is at most 2 w T.
    """
    graph = Graph(chain)
    classes = end_components(graph)
    level, blur = chain, 0.0
    if classes.count > 1:
        gains = best_gains(graph, classes, floating, _FINEST)
        level = chain.with_rewards(chain.r - gains.values)
        averaged = chain.roundoff * abs(chain.r).max() if chain.rewards is not None else 0.0
        blur = gains.error_bound + float(averaged + UNIT_ROUNDOFF * abs(level.r).max())
    found = settle(level, replace(_FINEST, tol=2 * blur or None), floating.device, floating.progress)
    anchors, wait = _anchors(chain, classes, floating)
    h = found.relative_to(int(anchors[0]))
    if not np.isfinite(h).all():
        return h, math.inf
    width = float(found.most.max() - found.least.min()) + 2 * blur
    drift = 2 * width * wait if width else 0.0
    close = _MEAN_SHARE * float(np.ptp(h)) if classes.count == 1 else 0.0  # else h may far exceed the bias
    mean = best_gains(Graph(chain.with_rewards(h)), classes, floating, replace(_FINEST, tol=close or None))
    return h - mean.values, 1.01 * (drift + mean.error_bound + 8 * UNIT_ROUNDOFF * float(abs(h).max()))


def _anchors(chain: Rows, classes: EndComponents, floating: Floating) -> tuple[Ints, float]:
    """A state of each class, and a bound on the expected steps until one of them."""
    if classes.count == 1:
        crowd, source = classes.members.astype(float), chain.entry_pairs()
        for _ in range(_CROWD_STEPS):
            crowd += np.bincount(chain.indices, chain.p * crowd[source], chain.n_states)
        busiest = crowd.argmax(axis=0, keepdims=True)
        if (wait := quick_wait(chain, int(busiest[0]), floating.device)) <= _SHORT_WAIT * chain.n_states:
            return busiest, wait
    anchors = _most_visited(chain, classes, floating.device)
    return anchors, _longest_wait(chain, anchors, floating)


def _most_visited(chain: Rows, classes: EndComponents, device: str) -> Ints:
    """A state of each class to which the chain soon returns. Any other would only loosen the bound."""
    members = np.flatnonzero(classes.members)
    if len(members) == classes.count:
        return members
    backend = open_backend(chain, 1 - _VISITS_LEAK, device)
    visits = backend.evaluate(backend.upload(np.arange(chain.n_states)), backend.upload(classes.members), 0.1, True)
    visits, groups = np.nan_to_num(abs(backend.download(visits)[members])), Groups(classes.of_state[members])
    best = members[visits == groups.greatest(visits)[groups.of_state]]
    return best[np.unique(classes.of_state[best], return_index=True)[1]]


def _longest_wait(chain: Rows, anchors: Ints, floating: Floating) -> float:
    """A bound on the expected steps to an anchor: the span of any w with P w - w >= c elsewhere, over c.

    Such a w is a potential of the chain in which the anchors stay put and alone pay, so that the gain is 1.
    """
    pairs = np.arange(chain.n_states)
    pairs[anchors] = -1
    unpaid = chain.with_rewards(np.zeros(chain.n_states))
    found = settle(unpaid.take(pairs, moves=(np.sort(anchors), 1.0)), _ROUGH, floating.device, floating.progress)
    pace = float(found.least.min())
    return 1.01 * float(np.ptp(found.relative_to(int(anchors[0])))) / pace if pace > 0 else math.inf
