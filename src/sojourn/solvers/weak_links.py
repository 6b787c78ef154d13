"""Chains that fall apart without their least likely moves."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from sojourn.graph.end_components import end_components
from sojourn.graph.reach import Graph
from sojourn.models.rows import Rows

_WEAK = 1e-5
_QUICKENED = 1e-3  # still rare enough for each part to forget where it was entered


def quickened(chain: Rows, closed: int) -> tuple[Rows, float] | None:
    """The chain with the weak links out of its nearly closed parts made likelier, and by what factor.

    All rates between the parts grow alike, so their shares of time stay, and their relative values shrink by that
    factor. None unless the weak links hold together more parts than the `closed` ones that are known.
    """
    weak, source = chain.p < _WEAK, chain.entry_pairs()
    if not weak.any():
        return None
    parts = end_components(Graph(replace(chain, indices=np.where(weak, source, chain.indices), ordered=False)))
    links = weak & parts.members[source] & (parts.of_state[source] != parts.of_state[chain.indices])
    if parts.count <= closed or not links.any():
        return None
    speed = _QUICKENED / float(np.bincount(source[links], chain.p[links]).max())
    if not 10 < speed < 1e30:
        return None
    return replace(chain, given=np.where(links, speed * chain.p, chain.p)).scaled(), speed
