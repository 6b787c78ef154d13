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
def measure_walks(
    table: Alias, ends: Mask, paid: Floats, gamma: float, limit: int, budget: int,
    keys: Array, at: Ints, lengths: Ints, returns: Floats,
) -> int:  # fmt: skip
    """Walk from each of `at` to one of `ends`, or for `limit` steps, and leave the last state there.

    `paid` has the reward of each side, or is empty. Stops between walks once `budget` steps are spent, and returns
    how many walks are done.
    """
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


def skipped(keys: Array, counters: Ints) -> Array:
    """The streams that go on from `keys` after so many draws."""
    return keys + counters.astype(np.uint64) * _GOLDEN


@inline
def take_step(table: Alias, state: Any, bits: Any, place: Any, path: Ints, sides: Ints) -> Any:
    """Leave `state`, which stands at `place`, and write down what follows."""
    side, following = draw(table, state, bits)
    path[np.uint64(place) + _1] = following
    if len(sides):
        sides[np.uint64(place)] = side
    return following


@kernel
def record_walks(table: Alias, keys: Array, first: Ints, places: Ints, lengths: Ints, path: Ints, sides: Ints) -> None:
    """Walk from each of `first` for `lengths[i]` steps, writing the states that follow it after `path[places[i]]`.

    Unless `sides` is empty, it gets the side by which each state was left.
    """
    streams, width = np.zeros(LANES, dtype=np.uint64), np.uint64(table.width)
    slots, shares = np.empty(LANES, dtype=np.uint64), np.empty(LANES, dtype=np.uint64)
    states, origins = np.empty(LANES, dtype=np.uint64), np.empty(LANES, dtype=np.uint64)
    lasts = np.empty(LANES, dtype=np.int64)
    for low in range(0, len(keys), LANES):
        count, done = min(LANES, len(keys) - low), 0
        for lane in range(count):
            walk = low + lane
            streams[lane], states[lane], origins[lane], lasts[lane] = (
                keys[walk],
                first[walk],
                places[walk],
                lengths[walk],
            )
        while count:
            together = lasts[0]
            for lane in range(count):
                together = min(together, lasts[lane])
            if width and count > LANES // 2 and not len(sides):  # slots that no state affects are picked as vectors
                for step in range(done, together):
                    for lane in range(LANES):
                        slots[lane], shares[lane] = split_bits(random_bits(streams[lane], step + 1), width)
                    for lane in range(count):
                        states[lane] = following = read_slot(table, states[lane] * width + slots[lane], shares[lane])[1]
                        path[origins[lane] + np.uint64(step + 1)] = following
            else:
                for step in range(done, together):
                    for lane in range(count):
                        bits, place = random_bits(streams[lane], step + 1), origins[lane] + np.uint64(step)
                        states[lane] = take_step(table, states[lane], bits, place, path, sides)
            done = together
            for lane in range(count - 1, -1, -1):
                if lasts[lane] == done:  # the last lane moves into one whose walk is over
                    count -= 1
                    streams[lane], states[lane] = streams[count], states[count]
                    origins[lane], lasts[lane] = origins[count], lasts[count]


@kernel
def mend_walks(
    table: Alias, keys: Array, first: Ints, places: Ints, lengths: Ints, path: Ints, sides: Ints, width: int
) -> None:
    """Redo each recorded walk that should have begun at `path[places[i]]`, until it meets its old self.

    `width` walks go side by side. Mending one may move the start of the next, so only width 1 leaves all of them right.
    """
    states = np.empty(width, dtype=np.uint64)
    apart = np.empty(width, dtype=np.int64)  # the walks that have not met their old selves
    for low in range(0, len(keys), width):
        count = step = 0
        for walk in range(low, min(low + width, len(keys))):
            origin = path[places[walk]]
            if origin != first[walk] and lengths[walk]:
                first[walk], states[count], apart[count] = origin, origin, walk
                count += 1
        while count:
            step += 1
            kept = 0
            for lane in range(count):
                walk = apart[lane]
                recorded, bits = np.uint64(path[np.uint64(places[walk] + step)]), random_bits(keys[walk], step)
                state = take_step(table, states[lane], bits, places[walk] + step - 1, path, sides)
                if state != recorded and step < lengths[walk]:
                    states[kept], apart[kept] = state, walk
                    kept += 1
            count = kept


@kernel
def discounted_sums(rewards: Floats, bounds: Ints, gamma: float, sums: Floats) -> None:
    """r0 + gamma r1 + gamma^2 r2 + ... over each of `rewards[bounds[i]:bounds[i + 1]]`."""
    for walk in range(len(sums)):
        total = 0.0
        for place in range(bounds[walk + 1] - 1, bounds[walk] - 1, -1):
            total = rewards[place] + gamma * total
        sums[walk] = total
