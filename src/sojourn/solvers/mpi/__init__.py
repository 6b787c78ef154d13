"""The verbs on `device="mpi"`: what each rank takes on, and what it gets back. The loops are the usual ones."""
