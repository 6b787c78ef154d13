"""The part of `cupyx.scipy.sparse` that tests and the benchmark call."""

from scipy import sparse

from emulated_gpu.arrays import operand, stored
from emulated_gpu.memory import stream


class csr_matrix:
    def __init__(self, matrix):
        self._matrix = sparse.csr_matrix(matrix, copy=True)
        self.shape, self.ndim, self.dtype = matrix.shape, 2, matrix.dtype

    def __len__(self):
        raise TypeError("sparse matrix length is ambiguous")

    def get(self):
        stream.synchronize()
        return self._matrix.copy()

    def toarray(self):
        return stored(self._matrix.toarray())

    def __matmul__(self, vector):
        return stored(self._matrix @ operand(vector))

    def __getitem__(self, rows):
        return csr_matrix(self._matrix[operand(rows)])


def issparse(value):
    return isinstance(value, csr_matrix)
