"""Total reward with a bound for every state, one strongly connected component at a time.

Self-loops are left out, and every pivot is the sum of what leaves its state, so no leak is lost however small.
"""

import numpy as np

from sojourn.kernels.arrays import Floats, Ints
from sojourn.kernels.jit import inline, kernel

SOLVED = 0
CROWDED = 1  # the elimination fills in
ENDLESS = 2  # a policy never leaves, or takes more steps than float64 can count
UNSETTLED = 3
TIED = 4  # the values settled, but no upper bound was found

_UNIT = 2.0**-53
_TINY = 1e-305  # covers what underflow may cost one row
_WORK_PER_ENTRY = 30  # what an elimination may spend before it draws on the spare work
_IMPROVEMENTS = 60
_MARKING_SWEEPS = 40
_LEAK, _VALUE, _SIZE, _INHERITED, _STEPS = range(5)
COLUMNS = 5

Moves = tuple[Ints, Ints, Ints, Floats]  # offsets, indptr, indices, p
Part = tuple[Ints, Ints, int, int]  # order, each state's place in it counting from 1, and the component's range
Room = tuple[Floats, Floats, Ints, Ints, Ints, Floats, Floats]  # table, row, heap, cells, columns, weights, spare


@inline
def _settle(
    state: int, moves: Moves, r: Floats, roundoff: float, slack: float, v: Floats, error: Floats, policy: Ints
) -> bool:
    """One backup of a state whose successors are known. False if its value is not finite."""
    offsets, indptr, indices, p = moves
    best, excess, choice = -np.inf, 0.0, offsets[state]
    for pair in range(offsets[state], offsets[state + 1]):
        mass, total, size, inherited, paid = 0.0, r[pair], abs(r[pair]), slack, r[pair] != 0.0
        largest = 1.0  # what a probability that underflowed may multiply
        for k in range(indptr[pair], indptr[pair + 1]):
            successor = indices[k]
            if successor != state:
                mass += p[k]
                total += p[k] * v[successor]
                size += p[k] * abs(v[successor])
                inherited += p[k] * error[successor]
                paid |= error[successor] != 0.0
                largest = max(largest, abs(v[successor]))
        if mass == 0.0:
            if total > 0.0:
                return False
            if total < 0.0:
                continue
            q = doubt = 0.0
        else:
            q = total / mass
            doubt = (roundoff * size + inherited + _TINY * paid * (largest + abs(q))) / mass * (1.0 + 2.0 * roundoff)
            if not abs(q) + doubt < np.inf:
                return False
        if q > best:
            best, excess, choice = q, max(doubt, excess * (1.0 + 8.0 * _UNIT) - (q - best)), pair
        else:
            excess = max(excess, doubt - (best - q))
    v[state], error[state], policy[state] = best, excess, choice
    return best > -np.inf


@kernel
def settle_alone(
    component: int, count: int, starts: Ints, order: Ints, moves: Moves, r: Floats, roundoff: float, slack: float,
    v: Floats, error: Floats, policy: Ints,
) -> int:  # fmt: skip
    """Solve components of one state from `component` on, and return the first that is larger or is not finite."""
    while component < count and starts[component + 1] - starts[component] == 1:
        if not _settle(order[starts[component]], moves, r, roundoff, slack, v, error, policy):
            break
        component += 1
    return component


@inline
def _rate_exits(part: Part, moves: Moves, r: Floats, v: Floats, worth: Floats) -> float:
    """What each pair is worth if it leaves the component. Returns the middle of the range of those that may."""
    order, place, first, last = part
    offsets, indptr, indices, p = moves
    low, high = np.inf, -np.inf
    for at in range(first, last):
        for pair in range(offsets[order[at]], offsets[order[at] + 1]):
            out = total = 0.0
            for k in range(indptr[pair], indptr[pair + 1]):
                if place[indices[k]] <= first:
                    out += p[k]
                    total += p[k] * v[indices[k]]
            worth[pair] = r[pair] + total / out if out else -np.inf
            if out:
                low, high = min(low, worth[pair]), max(high, worth[pair])
    return low / 2 + high / 2


@inline
def _way_out(part: Part, moves: Moves, worth: Floats, bar: float, policy: Ints, leaves: Floats) -> bool:
    """Choose pairs that surely leave, heading for exits worth `bar`. `leaves` is scratch space, and is left zero."""
    order, place, first, last = part
    offsets, indptr, indices, p = moves
    waiting = last - first
    for sweep in range(_MARKING_SWEEPS):
        for step in range(last - first if waiting else 0):
            at = last - 1 - step if sweep & 1 else first + step
            if leaves[at - first]:
                continue
            state, best = order[at], 0.0
            for pair in range(offsets[state], offsets[state + 1]):
                out = 0.0
                for k in range(indptr[pair], indptr[pair + 1]):
                    there = np.int64(place[indices[k]]) - 1 - first
                    if (worth[pair] >= bar) if there < 0 else (leaves[there] > 0.0):
                        out += p[k]
                if out > best:
                    best, policy[state] = out, pair
            if best > 0.0:
                leaves[at - first] = 1.0
                waiting -= 1
    for at in range(last - first):
        leaves[at] = 0.0
    return waiting == 0


@inline
def _enter(column: int, weight: float, at: int, room: Room, queued: int, used: int) -> tuple[int, int]:
    """Add to the row being eliminated. A new column joins the heap if it is earlier, and the factor if later."""
    _, row, heap, _, columns, _, _ = room
    if column != at and weight > 0.0:
        if row[column] == 0.0:
            if column > at:
                columns[used] = column
                used += 1
            else:
                hole = queued
                while hole and heap[(hole - 1) >> 1] > column:
                    heap[hole] = heap[(hole - 1) >> 1]
                    hole = (hole - 1) >> 1
                heap[hole] = column
                queued += 1
        row[column] += weight
    return queued, used


@inline
def _pop(heap: Ints, left: int) -> int:
    """The least of `left + 1` columns."""
    least, moved, hole = heap[0], heap[left], 0
    while 2 * hole + 1 < left:
        child = 2 * hole + 1
        if child + 1 < left and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= moved:
            break
        heap[hole], hole = heap[child], child
    heap[hole] = moved
    return least


@inline
def _eliminate(
    part: Part, moves: Moves, paid: Floats, x: Floats, error: Floats, policy: Ints, room: Room
) -> tuple[int, float]:
    """Factor the policy's rows, carrying the table's columns along. Returns a status and a count of roundings.

    Each step replaces the system by an equivalent one and then changes one row by a few roundings. By the
    matrix-tree theorem, that moves a nonnegative solution by at most twice as many.
    """
    order, place, first, last = part
    _, indptr, indices, p = moves
    table, row, heap, cells, columns, weights, spare = room
    used, roundings, credit = 0, 0, 0.0
    cells[0] = 0
    for at in range(last - first):
        if credit + spare[0] < 0.0 or used + last - first - at > len(columns):
            return CROWDED, 0.0
        pair, queued = policy[order[first + at]], 0
        leak, value, size, inherited, steps = 0.0, paid[pair], abs(paid[pair]), 0.0, 1.0
        for k in range(indptr[pair], indptr[pair + 1]):
            successor = indices[k]
            column = np.int64(place[successor]) - 1 - first
            if column < 0:
                leak += p[k]
                value += p[k] * x[successor]
                size += p[k] * abs(x[successor])
                inherited += p[k] * error[successor]
            else:
                queued, used = _enter(int(column), p[k], at, room, queued, used)
            roundings += 1
            credit += _WORK_PER_ENTRY
        while queued:
            queued -= 1
            earlier = _pop(heap, queued)
            weight, row[earlier] = row[earlier], 0.0
            leak += weight * table[earlier, _LEAK]
            value += weight * table[earlier, _VALUE]
            size += weight * table[earlier, _SIZE]
            inherited += weight * table[earlier, _INHERITED]
            steps += weight * table[earlier, _STEPS]
            for cell in range(cells[earlier], cells[earlier + 1]):
                queued, used = _enter(columns[cell], weight * weights[cell], at, room, queued, used)
            roundings += 5
            credit -= int(cells[earlier + 1] - cells[earlier]) + 2
        pivot, lost = leak, 0.0
        for cell in range(cells[at], used):  # Kahan's sum, or a long row would cost its length in every later step
            term = row[columns[cell]] - lost
            pivot, lost = pivot + term, ((pivot + term) - pivot) - term
        for cell in range(cells[at], used):
            weights[cell], row[columns[cell]] = row[columns[cell]] / pivot, 0.0
        if not pivot > 0.0:
            return ENDLESS, 0.0
        table[at, _LEAK], table[at, _VALUE], table[at, _SIZE] = leak / pivot, value / pivot, size / pivot
        table[at, _INHERITED], table[at, _STEPS], cells[at + 1] = inherited / pivot, steps / pivot, used
        roundings += used - int(cells[at]) + 5
    spare[0] += min(credit, 0.0)
    return SOLVED, 2.0 * roundings


@inline
def _substitute(part: Part, x: Floats, room: Room) -> float:
    """Finish the solve that `_eliminate` began. Returns the largest size, which is not finite after an overflow."""
    order, _, first, last = part
    table, _, _, cells, columns, weights, _ = room
    largest = 0.0
    for at in range(last - first - 1, -1, -1):
        for cell in range(cells[at], cells[at + 1]):
            for kind in range(_VALUE, COLUMNS):
                table[at, kind] += weights[cell] * table[columns[cell], kind]
        x[order[first + at]] = table[at, _VALUE]
        finite = table[at, _SIZE] + table[at, _STEPS] + table[at, _INHERITED] < np.inf
        largest = max(largest, table[at, _SIZE] if finite else np.inf)
    return largest


@inline
def _advantage(state: int, pair: int, moves: Moves, paid: Floats, x: Floats) -> tuple[float, float, float]:
    """paid + P x - x, the size of its terms, and the probability of moving."""
    _, indptr, indices, p = moves
    gain, size, mass = paid[pair], abs(paid[pair]), 0.0
    for k in range(indptr[pair], indptr[pair + 1]):
        if indices[k] != state:
            change = p[k] * (x[indices[k]] - x[state])
            gain += change
            size += abs(change)
            mass += p[k]
    return gain, size, mass


@inline
def _improve(
    part: Part, backwards: int, moves: Moves, paid: Floats, roundoff: float, x: Floats, policy: Ints
) -> tuple[bool, float]:
    """Switch to clearly better pairs in place. If there are none, x is unchanged and no move gains more than is
    returned."""
    order, _, first, last = part
    offsets = moves[0]
    switched, most = False, -np.inf
    for step in range(last - first):
        state = order[last - 1 - step if backwards else first + step]
        held, best, choice = 0.0, -np.inf, policy[state]
        for pair in range(offsets[state], offsets[state + 1]):
            gain, size, mass = _advantage(state, pair, moves, paid, x)
            if mass == 0.0:
                most = most if gain < 0.0 else np.inf
                continue
            high, low = (gain + roundoff * size) / mass, (gain - roundoff * size) / mass
            most = max(most, high) if high < np.inf else np.inf
            if pair == policy[state]:
                held = gain / mass
            elif low > best:
                best, choice = low, pair
        if best > max(held, 0.0) + roundoff * abs(x[state]):
            switched, held, policy[state] = True, best, choice
        if switched:
            x[state] += held
    return switched, most


@inline
def _charge(
    part: Part, moves: Moves, r: Floats, roundoff: float, slack: float, margin: float, v: Floats, charges: Floats
) -> None:
    """What each pair may truly gain over v, plus a `margin` per move."""
    order, _, first, last = part
    for at in range(first, last):
        for pair in range(moves[0][order[at]], moves[0][order[at] + 1]):
            gain, size, mass = _advantage(order[at], pair, moves, r, v)
            charges[pair] = gain + (2.0 * roundoff * size + slack + _TINY + margin * mass)


@inline
def _largest_inherited(part: Part, moves: Moves, error: Floats) -> float:
    order, place, first, last = part
    offsets, indptr, indices, _ = moves
    largest = 0.0
    for at in range(first, last):
        for k in range(indptr[offsets[order[at]]], indptr[offsets[order[at] + 1]]):
            if place[indices[k]] <= first:
                largest = max(largest, error[indices[k]])
    return largest


@inline
def _solve_component(
    part: Part, moves: Moves, r: Floats, roundoff: float, slack: float, wobble: float, v: Floats, error: Floats,
    policy: Ints, room: Room, charges: Floats, rival: Ints, below: Floats, resumed: bool,
) -> int:  # fmt: skip
    """Policy iteration, first on the rewards and then on the errors.

    The elimination's own bound, `below`, ties v to the policy. The second run finds g with T(v + g) < v + g, which
    puts v + g above every policy, and shows that every cycle loses.
    """
    order, place, first, last = part
    offsets, table = moves[0], room[0]
    decides = False
    for at in range(first, last):
        state = order[at]
        place[state], policy[state] = at + 1, policy[state] if resumed else offsets[state]
        decides |= offsets[state + 1] - offsets[state] > 1
    if decides and not resumed:
        bar = _rate_exits(part, moves, r, v, charges)
        if not _way_out(part, moves, charges, bar, policy, room[1]):
            return UNSETTLED
    for at in range(first, last):
        for pair in range(offsets[order[at]], offsets[order[at] + 1]):
            charges[pair] = r[pair]
    x, chosen, margin, scale, limit = v, policy, 0.0, 0.0, np.inf
    for run in range(4):
        switched, most, roundings, largest = True, np.inf, 0.0, 0.0
        for iteration in range(_IMPROVEMENTS):
            status, roundings = _eliminate(part, moves, charges, x, error, chosen, room)
            largest = _substitute(part, x, room) if status == SOLVED else np.inf
            if not largest < limit:
                return CROWDED if status == CROWDED else TIED if run else UNSETTLED if decides else ENDLESS
            switched = False
            if decides:
                switched, most = _improve(part, iteration & 1, moves, charges, roundoff, x, chosen)
            if not switched:
                break
        if switched:
            return TIED if run else UNSETTLED
        if run == 0:
            share = 1.01 * (roundings * _UNIT + 2.0 * wobble * (last - first) + roundoff)
            if share > 1e-3:
                return UNSETTLED
            per_step = slack + _TINY * (1.0 + largest)
            for at in range(last - first):
                doubt = share * table[at, _SIZE] + table[at, _INHERITED] + per_step * table[at, _STEPS]
                below[at] = error[order[first + at]] = doubt * (1.0 + 2.0 * share)
                rival[order[first + at]], scale = policy[order[first + at]], max(scale, doubt)
            if not decides:
                return SOLVED
            scale = max(scale, _largest_inherited(part, moves, error))
            limit = 1e-3 * largest + 1e6 * scale  # a larger g would be of no use
        elif most < 0.9 * margin:
            for at in range(last - first):
                error[order[first + at]] = max(error[order[first + at]], below[at])
            return SOLVED
        else:
            scale = max(10.0 * scale, largest)
        x, chosen, margin = error, rival, 100.0 * roundoff * scale + _TINY
        _charge(part, moves, r, roundoff, slack, margin, v, charges)
    return TIED


@kernel
def settle(
    component: int, count: int, starts: Ints, order: Ints, moves: Moves, r: Floats, roundoff: float, slack: float,
    v: Floats, error: Floats, policy: Ints, wobble: float, place: Ints, room: Room, charges: Floats, rival: Ints,
    below: Floats, resumed: int,
) -> tuple[int, int]:  # fmt: skip
    """Solve the components from `component` on, until one fails. Returns its number, or `count`, and a status.

    Component `resumed` starts from the policy that it has.
    """
    while component < count:
        first, last = np.int64(starts[component]), np.int64(starts[component + 1])
        if last - first == 1:
            status = SOLVED if _settle(order[first], moves, r, roundoff, slack, v, error, policy) else UNSETTLED
        else:
            part = order, place, int(first), int(last)
            status = _solve_component(
                part, moves, r, roundoff, slack, wobble, v, error, policy, room, charges, rival, below,
                component == resumed,
            )  # fmt: skip
        if status != SOLVED:
            return component, status
        component += 1
    return count, SOLVED
