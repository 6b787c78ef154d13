"""One rank's part of a model, whether it was given just that block or the whole."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sojourn.backends.mpi.world import check_index_range, world
from sojourn.errors import ModelError
from sojourn.models.blocks import balanced_block, block_of
from sojourn.models.finite import Model
from sojourn.models.labels import Labels
from sojourn.models.layout import Layout
from sojourn.models.matrices import is_frame, is_keyed, is_sparse
from sojourn.models.policies import Choices, Policy, read_policy, require_model
from sojourn.models.results import LabelledMatrix, LabelledVector
from sojourn.solvers.mpi.agreement import agree, check_terminals, check_tiling, model_facts, rows_checksum


@dataclass(frozen=True, eq=False)
class Naming:
    """What results need of a `Share`, which keeps none of its transitions alive."""

    layout: Layout
    own: Layout
    first_pair: int
    whole: bool


@dataclass(frozen=True, eq=False)
class Share:
    """`own` is a view of `model` with just this rank's `states`, for reading input. Its rows still lead anywhere."""

    model: Model
    own: Model
    states: range
    first_pair: int  # among all ranks' pairs
    whole: bool  # whether every rank was given the whole model

    @property
    def naming(self) -> Naming:
        return Naming(self.model.layout, self.own.layout, self.first_pair, self.whole)

    def choices(self, policy: Any) -> Choices:
        """A policy for all states or just for this rank's, among this rank's pairs."""
        if not self.states:
            return Choices.certain(np.empty(0, dtype=np.int64))
        if not self.whole:
            return read_policy(self.own, self.restricted(policy))
        choices = read_policy(self.model, policy)
        offsets = choices.offsets[self.states.start : self.states.stop + 1]
        taken = slice(offsets[0], offsets[-1])
        return Choices(offsets - offsets[0], choices.pairs[taken] - self.first_pair, choices.weights[taken])

    def restricted(self, given: Any) -> Any:
        """This rank's part of something that is given by state. What covers only its states is left as it is."""
        labels, own = self.model.states, slice(self.states.start, self.states.stop)
        if isinstance(getattr(given, "policy", None), Mapping):  # a solution
            given = given.policy
        if isinstance(given, Policy) and given.layout.states in (labels, self.own.states):
            return given.layout.action_labels(given.pairs[own if given.layout.states == labels else slice(None)])
        if isinstance(given, LabelledVector):
            given = given.values if given.labels in (labels, self.own.states) else given.to_dict()
        if is_frame(given) or isinstance(given, LabelledMatrix):
            raise ModelError(
                "With a block of states, device='mpi' reads no table. Give an array or a mapping by state."
            )
        if is_keyed(given):
            return {key: value for key, value in given.items() if self._position(key) in self.states}
        if is_sparse(given):
            given = given.tocsr()
        if isinstance(given, str) or not hasattr(given, "__getitem__") or getattr(given, "ndim", 1) == 0:
            return given
        length = given.shape[0] if hasattr(given, "shape") else len(given)
        if length not in (len(labels), len(self.states)):
            raise ModelError(
                f"{length:,} entries are given by state. Give one for each of the {len(labels):,} states, or of "
                f"the {len(self.states):,} that rank {world().rank} holds."
            )
        return given[own] if length == len(labels) else given

    def _position(self, key: Any) -> int:
        """Of a state, or of the state in a (state, action)."""
        labels = self.model.states
        return labels.index(key[0] if isinstance(key, tuple) and len(key) == 2 and key not in labels else key)


def require_finite(model: Any) -> Model:
    """A finite model, or a block of one."""
    if isinstance(model, Model):
        return model
    if hasattr(model, "finite_refusal") or type(model).__module__.startswith("sojourn.models"):
        raise ModelError(f"device='mpi' solves an MRP or an MDP, but no {type(model).__name__}. Leave out device=.")
    return require_model(model)


def share_of(model: Model, like: Share | None = None) -> Share:
    """All ranks call this together. A whole model is cut by its transitions, or else where `like` is."""
    ranks, rows = world(), model.rows
    agree(model_facts(model))
    check_index_range(model.n_states, "states")
    blocks = ranks.each(range(rows.first_state, rows.first_state + rows.n_states))
    whole = all(len(block) == model.n_states for block in blocks)
    if whole:
        agree({"the checksum of the model, which each was given whole": rows_checksum(rows)})
        states = like.states if like else balanced_block(rows.offsets, rows.indptr, ranks.rank, ranks.size)
        first_pair, rows = int(rows.offsets[states.start]), block_of(rows, states)
        codes = model.layout.codes
        codes = None if codes is None else codes[first_pair : first_pair + rows.n_pairs]
    else:
        check_tiling(blocks, model.states)
        check_terminals(model, blocks)
        model = _with_all_actions(model)
        first = sum(map(len, blocks[: ranks.rank]))
        states, codes = range(first, first + rows.n_states), model.layout.codes
        first_pair, rows = sum(ranks.each(rows.n_pairs)[: ranks.rank]), replace(rows, first_state=first)
    ends = model.terminal_positions
    ends = ends[(ends >= states.start) & (ends < states.stop)] - states.start
    labels = Labels(states) if model.states.default else Labels.distinct(model.states[states.start : states.stop])
    layout = Layout(labels, rows.offsets, model.layout.actions, codes)
    return Share(model, changed(model, rows=rows, layout=layout, terminal_positions=ends), states, first_pair, whole)


def changed(model: Model, **fields: Any) -> Model:
    """A view, which is not validated again."""
    view = copy.copy(model)
    vars(view).update(fields)
    return view


def _with_all_actions(block: Model) -> Model:
    """A block knows only the actions of its own states, in an order of its own."""
    layout, ranks = block.layout, world()
    if layout.actions is None or ranks.size == 1:
        return block
    actions = Labels(dict.fromkeys(ranks.pooled(list(layout.actions))), "action")
    if list(actions) == list(range(len(actions))):
        actions = Labels(len(actions), "action")
    places, codes = actions.positions(layout.actions), layout.codes
    if (places != np.arange(len(places))).any():
        codes = np.append(places, -1).astype(np.int32)[layout.action_codes()]
    return changed(block, layout=replace(layout, actions=actions, codes=codes))
