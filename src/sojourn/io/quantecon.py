"""To and from QuantEcon's `MarkovChain` and `DiscreteDP`."""

from __future__ import annotations

from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.kernels.arrays import Array
from sojourn.models.finite import MDP, MarkovChain, Model
from sojourn.models.labels import Labels
from sojourn.models.optional import import_optional
from sojourn.models.policies import require_model

_DENSE_STATES = 1000  # up to here a chain is handed over dense, which is the form that QuantEcon's users expect


def from_quantecon(source: Any, **options: Any) -> MarkovChain | MDP:
    """A `MarkovChain` from QuantEcon's, or an `MDP` from a `DiscreteDP` in either of its forms.

    `state_values` and `action_values` become the labels, and `beta` becomes `gamma`. `options` are those of the
    constructors, such as `terminal=`; `states=` and `gamma=` override the source's.

    >>> from_quantecon(quantecon.MarkovChain([[0.5, 0.5], [1, 0]], ["dry", "wet"])).states  # doctest: +SKIP
    ['dry', 'wet']
    """
    markov = import_optional("quantecon", "from_quantecon").markov
    if not isinstance(source, markov.MarkovChain | markov.DiscreteDP):
        raise ModelError(f"Expected QuantEcon's MarkovChain or DiscreteDP, not {type(source).__name__}.")
    options.setdefault("states", _labels(getattr(source, "state_values", None)))
    if isinstance(source, markov.MarkovChain):
        return MarkovChain(source.P, **options)
    if "discount_rate" not in options:
        options.setdefault("gamma", source.beta)
    actions = options.pop("actions", _labels(getattr(source, "action_values", None)))
    if source.s_indices is None:
        return MDP(source.Q, source.R, actions=actions, **options)
    taken = source.a_indices if actions is None else Labels(actions, "action").take(source.a_indices)
    return MDP.from_pairs(source.Q, source.R, source.a_indptr, actions=taken, **options)


def to_quantecon(model: Model) -> Any:
    """QuantEcon's `MarkovChain` for a chain; a sparse `DiscreteDP` for an MDP, or with one action for an MRP.

    A `DiscreteDP` holds expected rewards and maximises them, so costs arrive negated, and so do their values. A
    terminal state is a free loop under action 0. Labels of mixed types become text.

    >>> to_quantecon(sj.examples.study()).solve().v.round(2).tolist()[0]  # doctest: +SKIP
    22.53
    """
    markov = import_optional("quantecon", "to_quantecon").markov
    from scipy import sparse

    P = sparse.csr_matrix(require_model(model).P, copy=True)
    if isinstance(model, MarkovChain):
        return markov.MarkovChain(P.toarray() if model.n_states <= _DENSE_STATES else P, _values(model.states))
    if model.gamma is None:
        raise ModelError("A DiscreteDP needs a discount, and none is guessed. Use model.replace(gamma=0.9) first.")
    states, actions = model.rows.pair_states().astype(int), np.maximum(model.layout.action_codes(), 0).astype(int)
    program = markov.DiscreteDP(model.r * (1 if model.sense == "max" else -1), P, model.gamma, states, actions)
    program.state_values = _values(model.states)
    if model.layout.actions:
        program.action_values = _values(model.layout.actions)
    return program


def _labels(values: Array | None) -> list[Any] | None:
    """QuantEcon's values as labels; each row of a table is a tuple."""
    if values is None:
        return None
    return values.tolist() if values.ndim == 1 else list(map(tuple, values.reshape(len(values), -1).tolist()))


def _values(labels: Labels) -> Array | None:
    """Labels as the array of one type that QuantEcon asks for."""
    if labels.default:
        return None
    if (values := np.asarray(labels)).dtype != object:
        return values
    if len({len(label) if isinstance(label, tuple) else None for label in labels}) == 1:
        values = np.array(list(labels)) if all(map(np.isscalar, _parts(labels))) else values
        if values.dtype != object and _labels(values) == list(labels):
            return values
    return np.array([str(label) for label in labels])


def _parts(labels: Labels) -> list[Any]:
    return [part for label in labels for part in (label if isinstance(label, tuple) else [label])]
