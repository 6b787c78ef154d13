"""Markov chains, reward processes and decision processes, solved with proven error bounds."""

import lazy_loader

from sojourn.backends.mpi import launch as _launch

# The public names are listed once, in __init__.pyi, and imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

_launch.guard_ranks()  # under mpiexec only; now, since a program may fail before it calls anything here
