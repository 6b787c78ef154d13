"""Arrays that do no more than CuPy's: they neither become NumPy arrays by themselves nor mix with them."""

import operator

import numpy as np

from emulated_gpu.memory import pool, stream


def stored(values):
    values = np.asarray(values)
    if values.dtype.kind not in "biuf":
        raise ValueError(f"Unsupported dtype {values.dtype}")
    cells = pool.allocate(values.shape, values.dtype)
    cells[...] = values
    return ndarray(cells)


def operand(value):
    if isinstance(value, ndarray):
        stream.catch_up()
        return value.cells
    if isinstance(value, bool | int | float | np.number | np.bool_):
        return value
    raise TypeError(f"Unsupported type {type(value)}")


def computed(function, *operands, **options):
    with np.errstate(all="ignore"):
        return stored(function(*map(operand, operands), **options))


class ndarray:
    __slots__ = ("cells",)
    __array_ufunc__ = None  # so that a NumPy operand on the left comes here too
    __hash__ = None

    def __init__(self, cells):
        self.cells = cells

    dtype = property(lambda self: self.cells.dtype)
    shape = property(lambda self: self.cells.shape)
    ndim = property(lambda self: self.cells.ndim)
    nbytes = property(lambda self: self.cells.nbytes)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_function__(self, *_):
        return NotImplemented

    def __len__(self):
        return len(self.cells)

    def __iter__(self):
        return (self[at] for at in range(len(self)))

    def __getitem__(self, key):
        if isinstance(key, int | slice):
            return ndarray(self.cells[key, ...])
        return computed(operator.getitem, self, key)

    def __setitem__(self, key, value):
        operand(self)[key if isinstance(key, int | slice) else operand(key)] = operand(value)

    def get(self, out=None):
        stream.synchronize()
        if out is None:
            return self.cells.copy()
        self._match(out)
        out[...] = self.cells
        return out

    def set(self, source):
        self._match(source)
        stream.copy_later(self.cells, source)

    def _match(self, host):
        if not isinstance(host, np.ndarray) or host.dtype != self.dtype:
            raise TypeError("A copy between the host and the card needs NumPy arrays of the same type.")
        if host.shape != self.shape or not self.cells.flags.c_contiguous:
            raise ValueError("A copy between the host and the card needs the same contiguous shape.")

    def __float__(self):
        return float(self.get())

    def __int__(self):
        return int(self.get())

    def __bool__(self):
        return bool(self.get())

    def astype(self, dtype):
        return computed(np.asarray, self, dtype=dtype)

    def __abs__(self):
        return computed(abs, self)

    def __neg__(self):
        return computed(operator.neg, self)

    def copy(self):
        return computed(np.asarray, self)

    def sum(self):
        return computed(np.sum, self)

    def min(self):
        return computed(np.min, self)

    def max(self):
        return computed(np.max, self)


def _binary(name):
    function = getattr(operator, name)
    return lambda self, other: computed(function, self, other)


def _reflected(name):
    function = getattr(operator, name)
    return lambda self, other: computed(function, other, self)


def _in_place(name):
    def method(self, other):
        with np.errstate(all="ignore"):
            getattr(operator, f"i{name}")(operand(self), operand(other))
        return self

    return method


for _name in ("add", "sub", "mul", "truediv"):
    setattr(ndarray, f"__{_name}__", _binary(_name))
    setattr(ndarray, f"__r{_name}__", _reflected(_name))
    setattr(ndarray, f"__i{_name}__", _in_place(_name))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(ndarray, f"__{_name}__", _binary(_name))
