"""A hint that an element will soon be read, for loops that jump about in a large matrix."""

from functools import cache
from typing import Any

from sojourn.kernels.arrays import Array


def prefetch(array: Array, position: Any) -> None:
    """Does nothing when interpreted. Compiled, it is LLVM's prefetch, which no position can make fault."""


@cache
def teach_numba() -> None:
    from llvmlite import ir
    from numba import types
    from numba.core import cgutils
    from numba.extending import intrinsic, overload

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
        address, word = builder.bitcast(builder.gep(data, [offset]), cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        hint = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(hint, [address, word(0), word(3), word(1)])  # to read, keeping it in every cache, as data
        return context.get_dummy_value()

    instruction = intrinsic(lambda context, array, position: (types.void(array, position), generate))
    options = {"forceinline": True, "_nrt": False}
    overload(prefetch, jit_options=options, strict=False)(
        lambda *_: lambda array, position: instruction(array, position)
    )
