"""One quick pass over a CSV file's bytes, which tells how much care its cells need."""

from __future__ import annotations

from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from sojourn.kernels.arrays import Array, Mask

_CHUNK = 2**18  # bytes; stays in the cache


@dataclass
class Survey:
    utf8: bool = True  # and without NUL
    regular: bool = True  # lines end in LF or CRLF, and quotes surround whole cells
    quotes: int = 0
    untidy: bool = False  # a cell may have stray white space, be "", or have accents
    apostrophes: bool = False
    odd_integers: bool = False  # a cell may be 007, +7 or -0


def survey(file: BinaryIO, separator: str, integers: bool) -> Survey:
    """From the file's present position, which is the start of a line. `odd_integers` needs `integers`."""
    found = Survey()
    while found.utf8 and (chunk := file.read(_CHUNK)):
        chunk = b"".join([b"\n", chunk, file.readline(), b"\n\n"])
        _inspect(found, chunk, ord(separator), integers and not found.odd_integers)
    found.regular &= found.quotes % 2 == 0
    return found


def _among(codes: Array, *wanted: int) -> Mask:
    found = codes == wanted[0]
    for code in wanted[1:]:
        found |= codes == code
    return found


def _inspect(found: Survey, chunk: bytes, separator: int, integers: bool) -> None:
    codes = np.frombuffer(chunk, np.uint8)
    edges = separator, ord("\n"), ord("\r"), ord('"')
    found.utf8 &= b"\0" not in chunk
    found.apostrophes |= b"'" in chunk
    if not chunk.isascii():
        found.untidy = True
        found.utf8 &= chunk.decode(errors="ignore").encode() == chunk
    if b"\r" in chunk:
        found.regular &= not ((codes[:-1] == ord("\r")) & (codes[1:] != ord("\n"))).any()
    if b'"' in chunk:
        quotes = np.flatnonzero(codes == ord('"'))
        opening, closing = quotes[found.quotes % 2 :: 2], quotes[1 - found.quotes % 2 :: 2]
        found.regular &= bool(_among(codes[opening - 1], *edges).all() and _among(codes[closing + 1], *edges).all())
        found.untidy |= bool(
            _among(codes[opening + 1], *edges[1:]).any() or _among(codes[closing - 1], *edges[1:]).any()
        )
        found.quotes += len(quotes)
    blanks = [code for code in b" \t" if code != separator and code in chunk]
    if blanks and not found.untidy:
        at = np.flatnonzero(_among(codes, *blanks))
        found.untidy = bool(_among(codes[at - 1], *edges, *blanks).any() or _among(codes[at + 1], *edges).any())
    if integers:
        zeros = codes == ord("0")
        odd = zeros[1:-2] & (codes[2:-1] - np.uint8(ord("0")) < 10)
        if b"-" in chunk:
            odd |= (codes[1:-2] == ord("-")) & zeros[2:-1] & (codes[3:] != ord("."))
        if b"+" in chunk:
            odd |= codes[1:-2] == ord("+")
        starts = [separator, ord("\n"), *blanks, *b'"' * (b'"' in chunk)]
        found.odd_integers = bool((odd & _among(codes[:-3], *starts)).any())
