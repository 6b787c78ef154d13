"""The figures of what was simulated, learned or estimated."""

from __future__ import annotations

from sojourn.estimation.result import Estimate
from sojourn.models.finite import MarkovChain
from sojourn.plots import (
    learning,
    matrices,
    samples,
    vectors,
)
from sojourn.plots.graph import graph_figure
from sojourn.plots.menus.choices import Menu, first, given, later, menu_of, of
from sojourn.plots.menus.finite import model_menu, vector_menu, with_model
from sojourn.sampling.beliefs import BeliefEpisode, BeliefEpisodes
from sojourn.sampling.episodes import Episode, Episodes
from sojourn.sampling.learned import History, Learned
from sojourn.sampling.monte_carlo import MonteCarlo


@menu_of.register
def _estimate(fit: Estimate) -> Menu:
    counts = later(lambda: fit.counts, counts=matrices.heatmap_figure)
    if fit.gamma is None:
        return model_menu(fit.model) | counts
    return with_model(fit, fit.model, fit.policy) | counts


@menu_of.register
def _sample(sample: MonteCarlo) -> Menu:
    return of(sample, returns=samples.returns_figure, running_mean=samples.mean_figure)


@menu_of.register
def _episodes(episodes: Episodes) -> Menu:
    menu = of(episodes, paths=samples.paths_figure, lengths=samples.lengths_figure)
    if isinstance(episodes, BeliefEpisodes):
        menu = later(lambda: episodes[0].beliefs, beliefs=matrices.traces_figure) | menu  # type: ignore[attr-defined]
    if isinstance(episodes.model, MarkovChain) or episodes.model.gamma is None:
        return menu
    menu |= of(episodes, returns=samples.episode_returns)
    return first("returns", menu) if len(episodes) >= 30 else menu


@menu_of.register
def _episode(episode: Episode) -> Menu:
    held = later(lambda: episode.beliefs, beliefs=matrices.traces_figure) if isinstance(episode, BeliefEpisode) else {}
    return held | of(episode, paths=samples.path_figure)


def _curves(run: Learned | History) -> Menu:
    return of(run, learning=learning.learning_figure, error=learning.error_figure, rewards=learning.reward_figure)


menu_of.register(History, _curves)


@menu_of.register
def _learned(run: Learned) -> Menu:
    menu = _curves(run) | vector_menu(run) | of(run.visits, visits=vectors.values_figure)
    if run.has_q:
        menu |= later(lambda: run.q_matrix, q=matrices.heatmap_figure)
    if run.model is not None:
        menu |= given(of(run.model, graph=graph_figure), values=run, policy=run.policy)
    return menu
