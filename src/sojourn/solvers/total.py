"""Total reward: the limit of the expected sum, without a discount."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sojourn.graph.end_components import EndComponents, end_components
from sojourn.graph.quotient import Quotient, collapse
from sojourn.graph.reach import Graph
from sojourn.kernels.arrays import Mask, gather, owners
from sojourn.models.rows import Rows
from sojourn.solvers.absorbing import ends_of
from sojourn.solvers.answer import Answer, Target
from sojourn.solvers.arithmetic import Arithmetic
from sojourn.solvers.fates import Namer, find_fates, refuse_cycle
from sojourn.solvers.routes import Routes


def solve_total(rows: Rows, arithmetic: Arithmetic, target: Target, name: Namer) -> Answer:
    """Set the infinite states aside, merge each free cycle into one state that may stop, and solve what is left."""
    routes = Routes(arithmetic)
    if (quick := routes.at_once(rows, target)) is not None:
        return quick
    graph = Graph(rows)
    free = end_components(graph, rows.r == 0)
    fates = find_fates(graph, free, arithmetic, name)
    finite, policy = fates.finite, fates.policy
    kept = graph.usable if finite.all() else graph.staying(finite, graph.pairs_of(finite))
    paid = graph.reaching(graph.any_pair(kept & (rows.r != 0)), kept)
    idle = finite & ~paid  # nothing more can be earned here
    if finite.all() and not fates.balanced.any() and not (free.members & ~idle).any():
        rows = _halted(rows, idle, ends_of(graph))
        del graph, free, fates, policy, kept
        return routes.absorbing(rows, target)
    answer = Answer(np.where(fates.rising, np.inf, -np.inf).astype(rows.r.dtype), policy, 0.0, 0)
    if not finite.any():
        return answer
    merged = EndComponents.numbered(
        np.where(idle, free.count, free.of_state), free.members | idle, free.inner | (kept & idle[graph.owner])
    )
    quotient = collapse(graph, merged, finite, kept, np.zeros(merged.count, dtype=rows.r.dtype))
    del graph, free, kept
    solved = routes.absorbing(quotient.rows, target)
    if fates.balanced.any():
        _refuse_matching_cycles(quotient, solved, name)
    quotient.lift(Graph(rows, merged.inner), solved.policy, policy)
    answer.values[finite] = solved.values[quotient.node[finite]]
    answer.values[idle] = 0
    return replace(solved, values=answer.values, policy=policy)


def _halted(rows: Rows, idle: Mask, ends: Mask) -> Rows:
    """The idle states stay put instead of wandering. Unlike a quotient, this shares the probabilities."""
    if np.array_equal(idle, ends):
        return rows
    states, before = np.flatnonzero(idle), rows.indptr[rows.offsets]
    starts, entries = gather(before, states)
    indices = rows.indices.copy()
    indices[entries] = states[owners(starts)]
    return replace(rows, indices=indices, ordered=False)


def _refuse_matching_cycles(quotient: Quotient, solved: Answer, name: Namer) -> None:
    """Circling at no average gain earns v(start) - v(now), which rivals the way out wherever v(now) <= 0."""
    rows, v = quotient.rows, solved.values
    graph = Graph(rows)
    tight = rows.r + rows.expect(v) == v[graph.owner]
    cycles = end_components(graph, tight & ~ends_of(graph)[graph.owner])
    rivals: Mask = cycles.members & (v <= 0)
    if rivals.any():
        cycle = np.append(cycles.of_state == cycles.of_state[np.argmax(rivals)], False)[quotient.node]
        problem = "has rewards that average 0, and circling could match the best way out, so the total is undefined"
        refuse_cycle(cycle, name, problem)
