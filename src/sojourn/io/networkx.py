"""To and from NetworkX graphs: a node per state and an edge per transition."""

from __future__ import annotations

from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.models.finite import MDP, MRP, MarkovChain, Model
from sojourn.models.labels import listing
from sojourn.models.numbers import as_number
from sojourn.models.optional import import_optional
from sojourn.models.policies import require_model
from sojourn.models.transitions import column_named

Edge = tuple[Any, Any, dict[str, Any]]


def to_networkx(model: Model) -> Any:
    """A `DiGraph` whose edges have the probability as `weight`, and `reward` and `action` where the model has them.

    An MDP, or a model that lists one move more than once, gives a `MultiDiGraph`. Nodes carry `terminal` and `start`,
    and a terminal node has no edges out. The rest is in `graph.graph`, so that `from_networkx` gives the model back.

    >>> to_networkx(sj.examples.study())["Review"]["Practice"]
    {'weight': 0.4, 'reward': -1.0}
    """
    nx = import_optional("networkx", "to_networkx")
    rows, states = require_model(model).rows, model.states
    graph = nx.MultiDiGraph() if isinstance(model, MDP) or model.P.nnz < rows.n_entries else nx.DiGraph()
    if not isinstance(model, MarkovChain):
        graph.graph.update(gamma=model.gamma, sense=model.sense, reward_sd=model.reward_sd)
        if model.gamma is None:
            del graph.graph["gamma"]
    if model.sets:
        graph.graph["sets"] = model.sets
    graph.add_nodes_from(states)
    nx.set_node_attributes(graph, dict.fromkeys(model.terminal, True), "terminal")
    if model.start is not None:
        origins = np.flatnonzero(model.start)
        weights = dict(zip(states.take(origins), model.start[origins].tolist(), strict=True))
        nx.set_node_attributes(graph, weights, "start")

    pairs = rows.entry_pairs()
    sources = rows.pair_states()[pairs]
    live = ~np.isin(sources, model.terminal_positions)
    columns = {"weight": rows.p[live].tolist()}
    if not isinstance(model, MarkovChain):
        columns["reward"] = rows.entry_rewards()[live].tolist()
    if isinstance(model, MDP):
        columns["action"] = model.layout.action_labels(pairs[live])
    attributes = (dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True))
    graph.add_edges_from(zip(states.take(sources[live]), states.take(rows.indices[live]), attributes, strict=True))
    return graph


def from_networkx(graph: Any, gamma: Any = None, weight: str | bool | None = None, **options: Any) -> Model:
    """An `MDP` if the edges have an `action`, an `MRP` if they or the nodes have a `reward`, else a `MarkovChain`.

    `weight` names the attribute with the probabilities; by default `probability`, `p` or `weight`. Where edges have
    no other attributes, or `weight` is False, they are equally likely: a random walk. An undirected edge goes both
    ways, and a node's reward is earned on leaving it. Without rewards, the edges' `cost` is minimised. `gamma`
    overrides the graph's, and `options` are those of the constructors, such as `normalize=`.

    >>> import networkx
    >>> from_networkx(networkx.path_graph(3)).P.toarray()[1].tolist()
    [0.5, 0.0, 0.5]
    """
    nx = import_optional("networkx", "from_networkx")
    if not isinstance(graph, nx.Graph):
        raise ModelError(f"Expected a NetworkX graph, not {type(graph).__name__}.")
    edges: list[Edge] = list(graph.edges(data=True))
    spelled = _spellings({name for _, _, data in edges for name in data} - {weight})
    if spelled:
        edges = [(u, v, {spelled.get(name, name): value for name, value in data.items()}) for u, v, data in edges]
    if not graph.is_directed():
        edges += [(target, source, data) for source, target, data in edges if source != target]
    names = list(dict.fromkeys(name for _, _, data in edges for name in data))
    weight = _weight_name(names) if weight is None else weight
    earned = nx.get_node_attributes(graph, "reward")
    kind = MDP if "action" in names else MRP if "reward" in names or earned else MarkovChain

    columns = {"state": [edge[0] for edge in edges], "next_state": [edge[1] for edge in edges]}
    columns["probability"] = _attribute(edges, weight) if weight else [1.0] * len(edges)
    if kind is MDP:
        columns["action"] = _attribute(edges, "action")
    if kind is not MarkovChain:
        columns["reward"] = [
            as_number(data.get("reward", 0), "An edge's reward") + as_number(earned.get(source, 0), "A node's reward")
            for source, _, data in edges
        ]
    settings = {name: graph.graph[name] for name in ("sense", "reward_sd", "sets") if name in graph.graph}
    if any(name.casefold() == "cost" for name in spelled):
        settings.setdefault("sense", "min")
    settings["terminal"] = [node for node, ends in graph.nodes(data="terminal") if ends]
    settings |= {"start": nx.get_node_attributes(graph, "start") or None, "normalize": not weight} | options
    if gamma is None and "discount_rate" not in options:
        gamma = graph.graph.get("gamma")
    nodes = list(graph)
    states = settings.pop("states", len(nodes) if nodes == list(range(len(nodes))) else nodes)
    model = kind.from_transitions(columns, gamma, states, **settings)
    for node in model.terminal:
        if earned.get(node, 0):
            raise ModelError(f"The terminal node {node!r} has a reward but earns nothing. Put it on the edges into it.")
    return model


def _spellings(names: set[Any]) -> dict[str, str]:
    """The attributes that stand in for a missing `action` or `reward`: those in another case, or else a `cost`."""
    texts = sorted(name for name in names if isinstance(name, str))
    found: dict[str, str] = {}
    for word, role in (("action", "action"), ("reward", "reward"), ("cost", "reward")):
        for name in texts:
            if name.casefold() == word and role not in (*names, *found.values()):
                found[name] = role
    return found


def _weight_name(names: list[str]) -> str | bool:
    for name in names:
        if column_named(name) == "probability":
            return name
    others = [name for name in names if name not in ("action", "reward")]
    if others and "weight" not in others:
        raise ModelError(
            f"The edges have the attributes {listing(names, len(names))}. Name the one that holds the probabilities "
            "with weight=, or give weight=False to make a node's edges equally likely."
        )
    return "weight" if others else False


def _attribute(edges: list[Edge], name: Any) -> list[Any]:
    for source, target, data in edges:
        if name not in data:
            raise ModelError(f"The edge from {source!r} to {target!r} has no {name!r}. Give it to every edge.")
    return [data[name] for _, _, data in edges]
