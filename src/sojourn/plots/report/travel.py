"""The sections about where the process goes: its visits, its returns and its long run."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from sojourn.analysis.hitting import hitting
from sojourn.analysis.occupancy import occupancy as occupancy_of
from sojourn.analysis.stationary import stationary
from sojourn.graph.reach import Graph
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats
from sojourn.plots.figures import drawing
from sojourn.plots.report.blocks import Block, Facts, Figure, Paragraph
from sojourn.plots.report.overview import shape
from sojourn.plots.report.subject import Subject, number, percent
from sojourn.plots.text import capital
from sojourn.sampling import endings, walks
from sojourn.sampling.monte_carlo import monte_carlo
from sojourn.sampling.outcomes import Outcomes
from sojourn.sampling.streams import Streams

_MAPPED_STATES = 30
_TIMED_STATES = 2000  # beyond this, the wait for the long run can cost far more than the values did
_EPISODES, _FEWEST_EPISODES, _SAMPLED_STEPS = 2000, 100, 20_000_000
_HORIZONS = 25  # effective horizons, after which a sampled episode is cut off


def _followed(subject: Subject, text: str) -> Paragraph:
    return Paragraph(f"Under the best policy, {text}" if subject.decides else capital(text))


def occupancy(subject: Subject) -> Iterator[Block]:
    followed = subject.ranking if subject.decides else subject.solution
    if followed is None or (subject.model.gamma == 1 and subject.structure.is_recurrent.all()):
        return
    visits = "visits" if subject.model.gamma == 1 else "discounted visits"
    weighing = f"Weighing each state's {subject.reward} by its visits gives the {subject.value}."
    if subject.model.n_states <= _MAPPED_STATES:
        text = f"each row shows the expected {visits} to every state from one start. {weighing}"
        thing = occupancy_of(subject.chain)
    else:
        text = f"these are the expected {visits} from {subject.origin}. {weighing}"
        thing = occupancy_of(subject.chain, subject.start)
    yield _followed(subject, text)
    yield Figure(drawing(thing), f"The expected {visits}")


def returns(subject: Subject) -> Iterator[Block]:
    if subject.ranking is None:
        return
    length = _episode_length(subject)
    episodes = min(_EPISODES, int(_SAMPLED_STEPS / max(length, 1)))
    if episodes < _FEWEST_EPISODES:
        remedy = "Use monte_carlo to sample them anyway, or return_variance for their exact variance."
        yield Paragraph(f"Episodes are too long to sample here. {remedy}", "refusal")
        return
    sample = monte_carlo(subject.chain, subject.start, episodes, seed=subject.seed)
    if np.ptp(sample.returns) <= sample.bias_bound:
        alike = number(sample.mean, sample.bias_bound)
        yield _followed(subject, f"all {episodes:,} simulated episodes from {subject.origin} returned {alike}.")
        return
    text = (
        f"these are the returns of {episodes:,} simulated episodes from {subject.origin}. The {subject.value} is "
        "their expectation, and a single episode can be far from it."
    )
    yield _followed(subject, text)
    low, median, high = np.quantile(sample.returns, [0.05, 0.5, 0.95])
    quantiles = {"5th percentile": low, "Median": median, "95th percentile": high}
    roughness = max(sample.bias_bound, sample.standard_error / 2)
    yield Facts({measure: number(amount, roughness) for measure, amount in quantiles.items()})
    yield Figure(drawing(sample, exact=subject.solution), "The distribution of sampled returns")


def _episode_length(subject: Subject) -> float:
    """Roughly how many steps a sampled episode takes. A few trial walks tell, where a solve could take minutes."""
    chain, gamma = subject.chain, subject.model.gamma or 0.0
    cut = math.inf if gamma == 1 else _HORIZONS / (1 - gamma)
    if cut * _EPISODES <= _SAMPLED_STEPS:
        return cut
    ends = endings.terminal(chain) if chain.reward_sd and gamma < 1 else endings.spent(Graph(chain.rows))
    keys, longest = Streams(subject.seed).keys(_FEWEST_EPISODES), min(cut, _SAMPLED_STEPS / _FEWEST_EPISODES)
    first, _ = walks.first_states(chain, subject.start, keys)
    trial = walks.measure(Outcomes.of_rows(chain.rows), keys, first, ends, int(longest))
    return float(np.where(ends[trial.last], trial.lengths, cut).mean())


def long_run(subject: Subject) -> Iterator[Block]:
    chain, found = subject.chain, subject.structure
    if subject.decides:
        aim = f"the {subject.reward} per step" if subject.ranking is None else f"gamma {subject.model.gamma:.15g}"
        yield Paragraph(f"This follows the best policy for {aim}.", "aside")
    if subject.pays:
        yield Paragraph(shape(subject))
    shares = stationary(chain, subject.start)
    top = int(shares.values.argmax())
    absorbed = len(found.periods) == np.count_nonzero(found.is_recurrent)
    where = f"{subject.state(top)}, with {percent(shares.values[top], shares.error_bound)}"
    if np.count_nonzero(shares.values) == 1:
        text = f"From {subject.origin}, the process is certain to end up in {subject.state(top)}."
    elif absorbed:
        text = f"From {subject.origin}, the likeliest place to end up is {where}."
    else:
        text = f"From {subject.origin}, the largest share of time is spent in {where}."
    yield Paragraph(
        " ".join([text, *_settling(subject, absorbed), *_gain(subject, shares.values, shares.relative_error)])
    )
    if np.count_nonzero(shares.values) > 1:
        yield Figure(drawing(shares), "The long-run share of time in each state")


def _settling(subject: Subject, absorbed: bool) -> Iterator[str]:
    settled, begins = subject.structure.is_recurrent, subject.start > 0
    if not settled[begins].all() and subject.model.n_states <= _TIMED_STATES:
        steps = hitting(subject.chain, settled).steps
        mean = number(float(subject.start[begins] @ steps.values[begins]), steps.error_bound, 4)
        goal = "come to rest" if absorbed else "reach the states that it keeps returning to"
        yield f"It takes {mean} step{'s' * (mean != '1')} on average to {goal}."


def _gain(subject: Subject, shares: Floats, relative_error: float) -> Iterator[str]:
    rows = subject.chain.rows
    if size := float(shares @ rows.reward_sizes()):
        bound = size * (relative_error + rows.roundoff + rows.n_states * UNIT_ROUNDOFF)
        yield f"The long-run {subject.reward} is {number(float(shares @ rows.r), bound)} per step."
