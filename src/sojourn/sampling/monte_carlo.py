"""`monte_carlo`: a value from sampled returns, with a confidence interval."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from sojourn.errors import ModelError
from sojourn.graph.reach import Graph
from sojourn.kernels.arrays import UNIT_ROUNDOFF, Floats, Ints
from sojourn.models.display import Shown
from sojourn.models.finite import Model
from sojourn.models.numbers import as_number, read_count
from sojourn.models.results import digits, polars_frame
from sojourn.models.rows import Rows
from sojourn.sampling import endings, walks
from sojourn.sampling.episodes import finite_returns
from sojourn.sampling.outcomes import Outcomes
from sojourn.sampling.spread import return_sd
from sojourn.sampling.streams import Streams
from sojourn.solvers.verbs import discount_of

_NEGLIGIBLE = 1e-10  # what a cut may leave out, as a share of the value of a typical reward


@dataclass(frozen=True, eq=False, repr=False)
class MonteCarlo(Shown):
    """The `mean` of sampled `returns`, and an interval `lower` to `upper` that holds the value at the rate `level`.

    `standard_error` is the sample's own, and `sd` is the standard deviation of one return, solved from the model.
    `bias_bound` bounds what cutting off endless episodes, and rounding, can have done to the mean; the interval
    includes it. `model`, `start` and `policy` are what was sampled, and `seed` repeats it.
    """

    mean: float
    lower: float
    upper: float
    level: float
    standard_error: float
    sd: float
    bias_bound: float
    returns: Floats
    model: Model
    start: Any
    policy: Any
    seed: int

    @property
    def running_mean(self) -> Floats:
        """The mean of the first 1, 2, 3, ... returns."""
        count = len(self.returns)
        scale = 2.0 ** count.bit_length()  # exact, and keeps the sums from overflowing
        return np.cumsum(self.returns / scale) / np.arange(1, count + 1) * scale

    def columns(self) -> dict[str, Any]:
        """The table of `to_polars`, as arrays."""
        return {"episode": np.arange(len(self.returns)), "return": self.returns, "running_mean": self.running_mean}

    def to_polars(self) -> Any:
        """A row per episode, with its return and the running mean."""
        return polars_frame(self.columns())

    def __float__(self) -> float:
        return self.mean

    def __repr__(self) -> str:
        mean, lower, upper = (
            digits(each, (self.upper - self.lower) / 400) for each in (self.mean, self.lower, self.upper)
        )
        episodes = f"{len(self.returns):,} episode{'s' * (len(self.returns) > 1)}"
        return f"Mean return {mean}, {100 * self.level:g}% interval [{lower}, {upper}], from {episodes}"


def monte_carlo(
    model: Model, start: Any = None, episodes: int = 1000, policy: Any = None, seed: Any = None, level: float = 0.95
) -> MonteCarlo:
    """Estimate the value of `start`, a state or weights over states, by the mean of sampled returns.

    `episodes` is how many are sampled, under `policy` if the model is an MDP, and `seed` repeats them. The interval
    holds the value at the rate `level`, also where the sample lacks a rare outcome that matters.

    Episodes run to their end. With gamma below 1, one that goes on is cut off only when the rest cannot matter, and
    the interval is widened by the most that it could. With gamma 1, one that might never end is refused.

    >>> estimate = monte_carlo(sj.examples.study(), "Review", 2000, seed=0)
    >>> estimate.lower < 22.5301 < estimate.upper
    True
    """
    gamma = float(discount_of(model))
    if not 0 < (level := float(as_number(level, "level"))) < 1:
        raise ModelError(f"level is {level}, but must lie between 0 and 1. For a 95% interval, give 0.95.")
    _, chain = walks.follow(model, policy)
    streams = Streams(seed)
    keys = streams.keys(read_count(episodes, "episodes", 1, walks.MOST_EPISODES))
    first, origins = walks.first_states(model, start, keys)
    graph, distance = Graph(chain), endings.distances(chain, origins)
    seen = distance == 0 if gamma == 0 else distance >= 0
    ends = endings.spent(graph)
    if model.reward_sd:  # noise is paid up to a terminal state, unless that would be for ever and undiscounted
        terminal = endings.terminal(model)
        ends = terminal if gamma < 1 else terminal | (ends & ~graph.reaching(terminal))
    if gamma == 1:
        remedy = "Give a gamma below 1, declare where the process ends with terminal=, or use solve_average."
        endings.require_ending(graph, ends, seen, model.states, remedy)

    paid = chain.entry_rewards()
    possible = np.repeat(seen & ~ends, np.diff(chain.indptr))
    sizes: Floats = np.abs(paid[possible])
    horizon = _horizon(gamma, sizes)
    try:
        walked = walks.measure(Outcomes.of_rows(chain), keys, first, ends, horizon, paid=paid, gamma=gamma)
    except walks.TooLong as passed:
        raise passed.refusal(model, "Give a lower gamma, or use solve.") from None

    returns = finite_returns(walked.returns)
    longest = int(walked.lengths.max())
    bias = _bias_bound(chain, gamma, float(sizes.max(initial=0)), longest, None if ends[walked.last].all() else horizon)
    near = seen if horizon is None else seen & (distance < horizon)
    sd = return_sd(chain, gamma, model.reward_sd, model.start_weights(start), near & ~ends)
    if model.reward_sd:
        returns = finite_returns(returns + _noise(streams, model.reward_sd, gamma, walked.lengths))
    mean, error, below, above = mean_interval(returns, sd, level)
    lower, upper = mean - below - bias, mean + above + bias
    if not model.reward_sd:  # rewards of one sign have a value of that sign
        lower = max(lower, 0.0) if (paid[possible] >= 0).all() else lower
        upper = min(upper, 0.0) if (paid[possible] <= 0).all() else upper
    return MonteCarlo(mean, lower, upper, level, error, sd, bias, returns, model, start, policy, streams.seed)


def _horizon(gamma: float, sizes: Floats) -> int | None:
    """The steps after which even the largest reward is negligible beside a typical one; None if there are none such."""
    if gamma in (0, 1):
        return None if gamma else 1
    sizes = sizes[sizes > 0]
    spread = math.log(sizes.max()) - float(np.log(sizes).mean()) if len(sizes) else 0.0
    steps = math.ceil((math.log(_NEGLIGIBLE) - spread) / math.log(gamma))
    return steps if steps < walks.LONGEST_EPISODE else None


def _effective_steps(gamma: float, longest: int) -> float:
    return longest if gamma == 1 else min(longest, 1 / (1 - gamma))


def _bias_bound(chain: Rows, gamma: float, largest: float, longest: int, cut: int | None) -> float:
    steps = _effective_steps(gamma, longest)
    rounding = (4 * longest * UNIT_ROUNDOFF + chain.roundoff) * largest * steps
    return rounding if cut is None else rounding + gamma**cut * largest / (1 - gamma)


def _noise(streams: Streams, sd: float, gamma: float, lengths: Ints) -> Floats:
    """The discounted sum of an episode's Gaussian noise is Gaussian itself."""
    variance = lengths if gamma == 1 else (1 - gamma ** (2.0 * lengths)) / (1 - gamma**2)
    return sd * np.sqrt(variance) * streams.generator().standard_normal(len(lengths))


def mean_interval(returns: Floats, sd: float, level: float) -> tuple[float, float, float, float]:
    """The mean, its standard error, and how far the interval reaches below and above it.

    This is Student's interval, with one more deviation of the size of the sample's surprises, and lengthened on the
    side of the skew by Hall's correction. A sample that lacks a rare outcome understates the spread, so the interval is
    also no narrower than the normal one for returns with the standard deviation `sd`.
    """
    from scipy.special import ndtri, stdtrit

    count = len(returns)
    unit = 2.0 ** (math.frexp(abs(returns).max())[1] - 1)  # keeps fourth powers within range
    mean = float((returns / unit).mean())
    if count == 1:
        return mean * unit, math.inf, math.inf, math.inf
    deviations = returns / unit - mean
    squares = deviations * deviations
    second, third, fourth = float(squares.sum()), float((squares * deviations).sum()), float((squares * squares).sum())
    variance = second * count / (count - 1)
    padded = variance + fourth / second if second else 0.0
    quantile = float(stdtrit(count - 1, (1 + level) / 2))
    skew = third / padded**1.5 * (2 * quantile**2 + 1) / 6 if padded else 0.0
    scale = math.sqrt(padded) / count * unit
    least = float(ndtri((1 + level) / 2)) * (sd / math.sqrt(count))
    below, above = (max(scale * (quantile + max(side * skew, 0)), least) for side in (-1, 1))
    return mean * unit, math.sqrt(variance) / count * unit, below, above
