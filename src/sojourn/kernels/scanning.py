"""Splitting model checkers' text files into whole numbers and words.

Such files repeat a few words millions of times, so each word gets a code and only the distinct ones are read further.
"""

from sojourn.kernels.arrays import Array, Ints
from sojourn.kernels.jit import inline, kernel

# What a scan expected and did not find
FINE, NUMBER, IN_ORDER, IN_RANGE, COLON, REWARDS, STATE, LINE_END = range(8)
SLOTS = 1 << 14

_NEWLINE, _SPACE, _HASH, _COMMA, _SLASH, _ZERO, _COLON, _OPEN, _CLOSE = b"\n #,/0:[]"
_STATE, _ACTION = tuple(b"state"), tuple(b"action")
_MOST_DIGITS = 18

# The words, each ended by a newline; where each begins; the line that it came from; recent codes by hash; their count
Words = tuple[Array, Ints, Ints, Ints, Ints]


@inline
def _skip(data: bytes, at: int) -> int:
    while data[at] <= _SPACE and data[at] != _NEWLINE and data[at] != 0:
        at += 1
    return at


@inline
def _until(data: bytes, at: int, one: int, other: int) -> int:
    while data[at] != _NEWLINE and data[at] != one and data[at] != other:
        at += 1
    return at


@inline
def _word_end(data: bytes, at: int) -> int:
    while data[at] > _SPACE:
        at += 1
    return at


@inline
def _whole(data: bytes, at: int) -> tuple[int, int]:
    """The whole number at `at`, or -1; and where the next thing begins."""
    begin, number = at, 0
    while _ZERO <= data[at] <= _ZERO + 9 and at - begin < _MOST_DIGITS:
        number = 10 * number + (data[at] - _ZERO)
        at += 1
    ended = at > begin and (data[at] <= _SPACE or data[at] == _COLON)
    return number if ended else -1, _skip(data, at)


@inline
def _begins(data: bytes, at: int, word: tuple[int, ...]) -> bool:
    for letter in word:
        if data[at] != letter:
            return False
        at += 1
    return data[at] <= _SPACE


@inline
def _code(data: bytes, begin: int, end: int, line: int, words: Words) -> int:
    """A code for the text less trailing spaces; 0 if there is none. A word that has not come lately gets a new one."""
    text, starts, lines, recent, count = words
    while end > begin and data[end - 1] <= _SPACE and data[end - 1] != 0:
        end -= 1
    if end == begin:
        return 0
    slot = 0
    for at in range(begin, end):
        slot = (slot * 33 + data[at]) & 0xFFFFFFF
    slot = (slot * 40503 >> 8) & (SLOTS - 1)
    code = recent[slot]
    same = starts[code + 1] - starts[code] == end - begin + 1
    for at in range(end - begin if same else 0):
        same &= text[starts[code] + at] == data[begin + at]
    if not same:
        code = recent[slot] = count[0]
        count[0] += 1
        for at in range(end - begin):
            text[starts[code] + at] = data[begin + at]
        starts[code + 1], lines[code] = starts[code] + end - begin + 1, line
        text[starts[code + 1] - 1] = _NEWLINE
    return int(code)


@inline
def _reward(data: bytes, at: int, chosen: int, width: int, line: int, words: Words) -> tuple[int, int]:
    """The code of the chosen one of `width` rewards in brackets, 0 without brackets, or -1; and what follows."""
    code = column = 0
    if data[at] != _OPEN:
        return code, at
    while data[at] != _CLOSE:
        begin = _skip(data, at + 1)
        at = _until(data, begin, _COMMA, _CLOSE)
        if data[at] == _NEWLINE or at == begin:
            return -1, at
        if column == chosen:
            code = _code(data, begin, at, line, words)
        column += 1
    return code if column == width else -1, _skip(data, at + 1)


@kernel
def scan_drn(
    data: bytes, at: int, line: int, n: int, chosen: int, width: int, states: Ints, pairs: Ints, entries: Ints,
    numbers: Words, names: Words,
) -> tuple[int, int, int, int, int]:  # fmt: skip
    """The body of a DRN file, which ends with a newline. Returns a fault, its line, and the count of each table.

    - `states`: first pair, reward, labels
    - `pairs`: first entry, reward, name, line
    - `entries`: successor, probability
    """
    n_states = n_pairs = n_entries = 0
    fault = FINE
    while at < len(data) and fault == FINE:
        line += 1
        at = _skip(data, at)
        if data[at] == _NEWLINE or (data[at] == _SLASH and data[at + 1] == _SLASH):
            at = _until(data, at, _NEWLINE, _NEWLINE)
        elif _begins(data, at, _STATE):
            state, at = _whole(data, _skip(data, at + len(_STATE)))
            reward, begin = _reward(data, at, chosen, width, line, numbers)
            at = _until(data, begin, _NEWLINE, _NEWLINE)
            fault = IN_ORDER if state != n_states else IN_RANGE if state >= n else REWARDS if reward < 0 else FINE
            if fault == FINE:
                states[0, state], states[1, state] = n_pairs, reward
                states[2, state] = _code(data, begin, at, line, names)
                n_states += 1
        elif n_states == 0:
            fault = STATE
        elif _begins(data, at, _ACTION):
            begin = _skip(data, at + len(_ACTION))
            end = begin if data[begin] == _OPEN else _word_end(data, begin)
            reward, at = _reward(data, _skip(data, end), chosen, width, line, numbers)
            fault = REWARDS if reward < 0 else LINE_END if data[at] != _NEWLINE else FINE
            pairs[0, n_pairs], pairs[1, n_pairs], pairs[3, n_pairs] = n_entries, reward, line
            pairs[2, n_pairs] = _code(data, begin, end, line, names)
            n_pairs += 1
        else:
            if states[0, n_states - 1] == n_pairs:  # Storm lets a state's first action go without its line
                pairs[0, n_pairs], pairs[1, n_pairs], pairs[2, n_pairs], pairs[3, n_pairs] = n_entries, 0, 0, line
                n_pairs += 1
            successor, at = _whole(data, at)
            fault = NUMBER if successor < 0 else COLON if data[at] != _COLON else IN_RANGE if successor >= n else FINE
            if fault == FINE:
                begin = _skip(data, at + 1)
                at = _until(data, begin, _NEWLINE, _NEWLINE)
                entries[0, n_entries], entries[1, n_entries] = successor, _code(data, begin, at, line, numbers)
                fault = COLON if entries[1, n_entries] == 0 else FINE
                n_entries += 1
        at += 1
    return fault, line, n_states, n_pairs, n_entries


@kernel
def scan_columns(
    data: bytes, at: int, line: int, valued: bool, table: Ints, numbers: Words, names: Words
) -> tuple[int, int, int]:
    """Lines of whole numbers, then a number if `valued`, then anything. Returns a fault, its line, and the count.

    `table` gets the whole numbers, then the codes of the number and of the rest, then the line.
    """
    count, wholes = 0, len(table) - 3
    while at < len(data):
        line += 1
        at = _skip(data, at)
        if data[at] != _NEWLINE and data[at] != _HASH:
            for column in range(wholes):
                table[column, count], at = _whole(data, at)
                if table[column, count] < 0:
                    return NUMBER, line, count
            if data[at] == _COLON and not valued:
                at = _skip(data, at + 1)
            end = _word_end(data, at) if valued else at
            if valued and end == at:
                return NUMBER, line, count
            table[wholes, count], begin = _code(data, at, end, line, numbers), _skip(data, end)
            at = _until(data, begin, _NEWLINE, _NEWLINE)
            table[wholes + 1, count], table[wholes + 2, count] = _code(data, begin, at, line, names), line
            count += 1
        at = _until(data, at, _NEWLINE, _NEWLINE) + 1
    return FINE, line, count
