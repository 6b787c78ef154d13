"""The backend for several processes under MPI, each with one block of the states."""
