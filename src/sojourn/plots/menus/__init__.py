"""Which figures each model and result has. The first is its default. Each module here registers its own types."""

from sojourn.plots.menus import finite, others, sampled, several
from sojourn.plots.menus.choices import menu_of

__all__ = ["finite", "menu_of", "others", "sampled", "several"]
