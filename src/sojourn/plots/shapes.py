"""The shape of a chain: its eigenvalues and its classes."""

from __future__ import annotations

import numpy as np

from sojourn.analysis.spectrum import Spectrum
from sojourn.analysis.structure import Structure
from sojourn.kernels.arrays import Array
from sojourn.models.labels import Labels
from sojourn.plots import marks
from sojourn.plots.quantities import Quantity
from sojourn.plots.text import accuracy, counted, spelled
from sojourn.plots.theme import COLOURS, GREY, Drawing, Panel, axis, figure
from sojourn.plots.vectors import bars

_MOST_CLASSES = 15


def complex_plane(points: dict[str, Array]) -> Panel:
    """One or two named sets of complex numbers, with the unit circle."""
    circle = np.exp(1j * np.linspace(0, 2 * np.pi, 121))
    traces = [marks.rule(circle.real, circle.imag, "unit circle", GREY)]
    for (name, values), colour, symbol in zip(points.items(), COLOURS, ("circle", "x"), strict=False):
        trace = {"type": "scatter", "mode": "markers", "x": values.real, "y": values.imag, "name": name}
        marker = {"color": colour, "symbol": symbol, "size": 9}
        traces.append(trace | {"marker": marker, "showlegend": True, "hovertemplate": "%{x:.4~g}, %{y:.4~g}i"})
    across = axis("Real part", constrain="domain")
    return Panel(traces, across, axis("Imaginary part", scaleanchor="x", constrain="domain"), 300)


def spectrum_figure(spectrum: Spectrum) -> Drawing:
    return figure(
        "Leading eigenvalues", [accuracy(spectrum.error_bound)], complex_plane({"eigenvalue": spectrum.values})
    )


def classes_figure(structure: Structure) -> Drawing:
    """The size of each communicating class, which goes by its first state."""
    sizes = marks.floats(np.bincount(structure.class_of))
    firsts = np.unique(structure.class_of, return_index=True)[1]
    closed = structure.is_recurrent[firsts]
    shown = marks.largest(sizes + closed * len(structure.states), _MOST_CLASSES)
    names = Labels.distinct([spelled(state) for state in structure.states.take(firsts[shown])], "class of")
    panel = bars(Quantity(sizes[shown], names, "states", ""), np.arange(len(shown)))
    assert panel.right is not None
    kinds = np.where(closed[shown], "recurrent", "transient").tolist()
    panel.right["ticktext"] = [f"{size}  {kind}" for size, kind in zip(panel.right["ticktext"], kinds, strict=True)]
    panel.traces[0]["marker"] = {"color": np.where(closed[shown], COLOURS[0], "#AEB6C0").tolist()}
    panel.x |= marks.whole_ticks(sizes.max())
    notes = [f"{int(closed.sum()):,} recurrent and {int((~closed).sum()):,} transient."]
    notes += [f"The chain is {'ergodic' if structure.ergodic else 'not ergodic'}."]
    notes += [f"{counted(len(shown), 'row')} shown: the largest, recurrent first."] * (len(shown) < len(sizes))
    return figure("Communicating classes", notes, panel)
