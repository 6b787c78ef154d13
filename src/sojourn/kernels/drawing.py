"""Random bits, alias tables, and walks along a chain.

Everything random here is integer arithmetic on `uint64`, so interpreted and compiled runs agree bit for bit.
Interpreted callers silence NumPy's overflow warning: products are meant to wrap.
"""

from typing import Any, NamedTuple

import numpy as np

from sojourn.kernels.arrays import Array, Floats, Ints, Mask
from sojourn.kernels.jit import inline, kernel

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_MIX_1 = np.uint64(0xBF58476D1CE4E5B9)
_MIX_2 = np.uint64(0x94D049BB133111EB)
_LOW = np.uint64(0xFFFFFFFF)
_1, _5, _11, _27, _30, _31, _32 = (np.uint64(shift) for shift in (1, 5, 11, 27, 30, 31, 32))

LANES = 16  # walks that advance side by side, so that their waits for memory overlap
_SLOW_TO_MEET = 1000  # states: among this many, legs take long enough to meet to be worth mending side by side
_SHARED_MENDS = 2

# Walks, and the legs that they are cut into, are the columns of a `uint64` table with the first four of these rows.
KEY, STATE, PLACE, LENGTH, _SLOT, _SHARE = range(6)


class Alias(NamedTuple):
    """Walker's alias tables of many rows. Row i owns slots `starts[i]:starts[i + 1]`, each with two sides.

    `slots[2k]` is the share of slot k's first side, out of 2^64, and `slots[2k + 1]` packs the targets of both
    sides, so that a draw reads one place in memory. `width` is the slots in every row, or 0 if rows differ.
    """

    slots: Array
    starts: Ints
    width: int


@inline
def random_bits(key: Any, counter: Any) -> Any:
    """The `counter`-th 64 bits of the stream `key` (SplitMix64). Either may be an array."""
    bits = key + np.uint64(counter) * _GOLDEN
    bits = (bits ^ (bits >> _30)) * _MIX_1
    bits = (bits ^ (bits >> _27)) * _MIX_2
    return bits ^ (bits >> _31)


@inline
def as_uniform(bits: Any) -> Any:
    """A number in [0, 1)."""
    return np.int64(bits >> _11) * 2.0**-53


@inline
def split_bits(bits: Any, count: Any) -> tuple[Any, Any]:
    """The 128-bit product bits * count. Its high half picks one of `count` slots, and its low half a side."""
    return ((bits >> _32) * count + (((bits & _LOW) * count) >> _32)) >> _32, bits * count


@inline
def read_slot(table: Alias, slot: Any, share: Any) -> tuple[Any, Any]:
    place = slot << _1
    second = np.uint64(share >= table.slots[place])
    return place + second, (table.slots[place + _1] >> (second << _5)) & _LOW


@inline
def draw(table: Alias, row: Any, bits: Any) -> tuple[Any, Any]:
    """The side that `bits` choose in a row, numbered over the whole table, and its target. Takes arrays too."""
    if table.width:
        count = np.uint64(table.width)
        first = np.uint64(row) * count
    else:
        first = np.uint64(table.starts[row])
        count = np.uint64(table.starts[np.uint64(row) + _1]) - first
    slot, share = split_bits(bits, count)
    return read_slot(table, first + slot, share)


@kernel
def fill_alias(indptr: Ints, p: Floats, targets: Ints, starts: Ints, longest: int, slots: Array, entries: Ints) -> None:
    """Vose's construction. `entries[side]` is the entry that a side stands for. Spare slots get no chance."""
    share = np.empty(longest)
    waiting = np.empty(longest, dtype=np.int64)  # slots with room from the left, overfull ones from the right
    for row in range(len(indptr) - 1):
        low, first = np.int64(indptr[row]), np.int64(starts[row])
        size, count = np.int64(indptr[row + 1]) - low, np.int64(starts[row + 1]) - first
        light, heavy = 0, count
        for k in range(count):
            share[k] = p[low + k] * count if k < size else 0.0
            entries[2 * (first + k)] = entries[2 * (first + k) + 1] = low + k if k < size else low
            slots[2 * (first + k)] = 0
            if share[k] < 1:
                waiting[light] = k
                light += 1
            else:
                heavy -= 1
                waiting[heavy] = k
        while light > 0 and heavy < count:
            k, giver = waiting[light - 1], waiting[heavy]
            slots[2 * (first + k)] = np.uint64(share[k] * 2.0**64)
            entries[2 * (first + k) + 1] = low + giver
            share[giver] = (share[giver] + share[k]) - 1
            if share[giver] < 1:
                waiting[light - 1] = giver
                heavy += 1
            else:
                light -= 1
        for side in range(2 * first, 2 * (first + count), 2):
            slots[side + 1] = np.uint64(targets[entries[side]]) | (np.uint64(targets[entries[side + 1]]) << _32)


@kernel
def measure_walks(chain: tuple[Alias, Mask, Floats, float], limit: int, budget: int, walks: tuple[Array, ...]) -> int:
    """Walk from each of `at` to one of `ends`, or for `limit` steps, and leave the last state there.

    `paid` has the reward of each side, or is empty. Stops between walks once `budget` steps are spent, and returns
    how many walks are done.
    """
    table, ends, paid, gamma = chain
    keys, at, lengths, returns = walks
    for walk in range(len(keys)):
        state, steps, total, weight = np.uint64(at[walk]), 0, 0.0, 1.0
        while steps < limit and not ends[state]:
            steps += 1
            side, state = draw(table, state, random_bits(keys[walk], steps))
            if len(paid):
                total += weight * paid[side]
                weight *= gamma
        at[walk], lengths[walk], returns[walk] = state, steps, total
        budget -= steps + 1
        if budget <= 0:
            return walk + 1
    return len(keys)


@inline
def take_step(table: Alias, state: Any, bits: Any, place: Any, path: Ints, sides: Ints) -> Any:
    """Leave `state`, which stands at `place`, and write down what follows."""
    side, following = draw(table, state, bits)
    path[place + _1] = following
    if len(sides):
        sides[place] = side
    return following


@inline
def walk_legs(table: Alias, legs: Array, low: int, high: int, lanes: Array, path: Ints, sides: Ints) -> None:
    """Record `LANES` legs at most, side by side."""
    count, done, width = high - low, np.int64(0), np.uint64(table.width)
    for lane in range(count):
        for field in range(_SLOT):
            lanes[field, lane] = legs[field, low + lane]
    keys, states, places, slots, shares = lanes[KEY], lanes[STATE], lanes[PLACE], lanes[_SLOT], lanes[_SHARE]
    while count:
        together = np.int64(lanes[LENGTH, 0])
        for lane in range(count):
            together = min(together, np.int64(lanes[LENGTH, lane]))
        if width and count > LANES // 2 and not len(sides):  # slots that no state affects are picked as vectors
            for step in range(done, together):
                for lane in range(LANES):
                    slots[lane], shares[lane] = split_bits(random_bits(keys[lane], step + 1), width)
                for lane in range(count):
                    states[lane] = following = read_slot(table, states[lane] * width + slots[lane], shares[lane])[1]
                    path[places[lane] + np.uint64(step + 1)] = following
        else:
            for step in range(done, together):
                for lane in range(count):
                    bits, place = random_bits(keys[lane], step + 1), places[lane] + np.uint64(step)
                    states[lane] = take_step(table, states[lane], bits, place, path, sides)
        done = together
        for lane in range(count - 1, -1, -1):
            if np.int64(lanes[LENGTH, lane]) == done:  # the last lane moves into one whose leg is over
                count -= 1
                for field in range(_SLOT):
                    lanes[field, lane] = lanes[field, count]


@inline
def mend_legs(table: Alias, legs: Array, low: int, high: int, lanes: Array, path: Ints, sides: Ints) -> None:
    """Redo `LANES` legs at most, side by side, from where they should have begun until each meets its old self."""
    count = step = 0
    for leg in range(low, high):
        origin = np.uint64(path[legs[PLACE, leg]])
        if origin != legs[STATE, leg] and legs[LENGTH, leg]:
            legs[STATE, leg], lanes[STATE, count], lanes[PLACE, count] = origin, origin, leg
            count += 1
    while count:
        step += 1
        kept = 0
        for lane in range(count):
            apart = lanes[PLACE, lane]
            place, bits = legs[PLACE, apart] + np.uint64(step - 1), random_bits(legs[KEY, apart], step)
            recorded = np.uint64(path[place + _1])
            state = take_step(table, lanes[STATE, lane], bits, place, path, sides)
            if state != recorded and np.uint64(step) < legs[LENGTH, apart]:
                lanes[STATE, kept], lanes[PLACE, kept] = state, apart
                kept += 1
        count = kept


@inline
def mend_in_turn(table: Alias, legs: Array, low: int, high: int, path: Ints, sides: Ints) -> None:
    """The same, one leg after another. Mending one may move the start of the next, so only this leaves all right."""
    for leg in range(low, high):
        key, place = legs[KEY, leg], legs[PLACE, leg]
        state, recorded, step = np.uint64(path[place]), legs[STATE, leg], np.uint64(0)
        while state != recorded and step < legs[LENGTH, leg]:
            recorded = np.uint64(path[place + step + _1])
            state = take_step(table, state, random_bits(key, step + _1), place + step, path, sides)
            step += _1


@inline
def count_legs(length: Any, longest: int) -> Any:
    return max((np.int64(length) + longest - 1) // longest, 1)


@inline
def cut_legs(walks: Array, longest: int, legs: Array) -> None:
    """Each leg guesses that it begins where its walk did."""
    leg = 0
    for walk in range(walks.shape[1]):
        for part in range(count_legs(walks[LENGTH, walk], longest)):
            done = np.uint64(part * longest)
            legs[KEY, leg], legs[STATE, leg] = walks[KEY, walk] + done * _GOLDEN, walks[STATE, walk]
            legs[PLACE, leg] = walks[PLACE, walk] + done
            legs[LENGTH, leg] = min(walks[LENGTH, walk] - done, np.uint64(longest))
            leg += 1


@kernel
def record_walks(table: Alias, walks: Array, longest: int, path: Ints, sides: Ints) -> None:
    """Write the states that follow each walk's first after `path[place]`, and the sides drawn unless `sides` is empty.

    Long walks are cut into legs of `longest` steps, which advance side by side. Two walks that use the same random bits
    soon meet and then stay together, so a leg's wrong first state costs only the steps until they do, and the mended
    path is the uncut one.
    """
    count = 0
    for walk in range(walks.shape[1]):
        count += count_legs(walks[LENGTH, walk], longest)
    legs, lanes = np.empty((_SLOT, count), dtype=np.uint64), np.zeros((_SHARE + 1, LANES), dtype=np.uint64)
    cut_legs(walks, longest, legs)
    for low in range(0, count, LANES):
        walk_legs(table, legs, low, min(low + LANES, count), lanes, path, sides)
    last = 0
    for walk in range(walks.shape[1]):
        second, last = last + 1, last + count_legs(walks[LENGTH, walk], longest)
        for _ in range(_SHARED_MENDS if len(table.starts) > _SLOW_TO_MEET else 0):
            for low in range(second, last, LANES):
                mend_legs(table, legs, low, min(low + LANES, last), lanes, path, sides)
        mend_in_turn(table, legs, second, last, path, sides)


@kernel
def join_legs(table: Alias, legs: Array, path: Ints, sides: Ints) -> None:
    """Mend legs that were recorded by separate calls."""
    mend_in_turn(table, legs, 0, legs.shape[1], path, sides)


@kernel
def discounted_sums(rewards: Floats, bounds: Ints, gamma: float, sums: Floats) -> None:
    """r0 + gamma r1 + gamma^2 r2 + ... over each of `rewards[bounds[i]:bounds[i + 1]]`."""
    for walk in range(len(sums)):
        total = 0.0
        for place in range(bounds[walk + 1] - 1, bounds[walk] - 1, -1):
            total = rewards[place] + gamma * total
        sums[walk] = total
