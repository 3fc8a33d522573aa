"""Operations that Numba does not find by itself. LLVM lowers them to whatever the processor has."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 64


@intrinsic  # type: ignore[untyped-decorator]
def lanes_within(typing_context: Any, block: Any, point: Any, inner: Any, outer: Any) -> Any:
    """Which of a block's points have a squared distance from `point` of at most `inner`, and of at most `outer`.

    `block` is a contiguous (features, LANES) array of float32, and the answers are the bits of two integers.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), LANES)
        columns, centre = (context.make_array(signature.args[n])(context, builder, arguments[n]) for n in (0, 1))

        def repeated(value: Any) -> Any:
            first = builder.insert_element(ir.Constant(vector, None), value, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), LANES), None))

        total = cgutils.alloca_once_value(builder, ir.Constant(vector, None))
        with cgutils.for_range(builder, centre.nitems) as loop:
            column = builder.bitcast(
                builder.gep(columns.data, [builder.mul(loop.index, loop.index.type(LANES))]), vector.as_pointer()
            )
            gap = builder.fsub(
                builder.load(column, align=4), repeated(builder.load(builder.gep(centre.data, [loop.index])))
            )
            square = builder.fmul(gap, gap, flags=["contract"])
            builder.store(builder.fadd(builder.load(total), square, flags=["contract"]), total)
        within = [builder.fcmp_ordered("<=", builder.load(total), repeated(limit)) for limit in arguments[2:]]
        masks = [builder.bitcast(lanes, ir.IntType(LANES)) for lanes in within]
        return context.make_tuple(builder, signature.return_type, masks)

    return types.UniTuple(types.uint64, 2)(block, point, types.float32, types.float32), generate


@intrinsic  # type: ignore[untyped-decorator]
def lowest_lane(typing_context: Any, mask: Any) -> Any:
    """The position of the lowest set bit of a mask that is not 0."""
    return types.uint64(types.uint64), lambda context, builder, _, arguments: builder.cttz(
        arguments[0], cgutils.true_bit
    )


@intrinsic  # type: ignore[untyped-decorator]
def add_pair(typing_context: Any, totals: Any, place: Any, pairs: Any, row: Any) -> Any:
    """`totals[place] += pairs[row]` in one instruction. Both are contiguous (rows, 2) arrays of int64."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def pointer(array: int) -> Any:
            data = context.make_array(signature.args[array])(context, builder, arguments[array]).data
            return builder.gep(
                builder.bitcast(data, ir.VectorType(ir.IntType(64), 2).as_pointer()), [arguments[array + 1]]
            )

        total = pointer(0)
        builder.store(builder.add(builder.load(total, align=8), builder.load(pointer(2), align=8)), total, align=8)
        return context.get_dummy_value()

    return types.void(totals, types.uint64, pairs, types.uint64), generate
