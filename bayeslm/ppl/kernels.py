"""PyTensor's ops on batches of points, by NumPy.

A value that varies between points has two batch axes after its own, each of length 1 or full. Placed last, they pass
unchanged through indexing, joining and summing, which count their axes from the front.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, reduce, singledispatch

import numpy as np
import pytensor
from pytensor import scalar
from pytensor.graph import Apply, Op
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, subtensor
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, DimShuffle, Elemwise
from pytensor.tensor.extra_ops import CumOp
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.solvers.core import SolveBase
from pytensor.tensor.linalg.solvers.triangular import SolveTriangular
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Reshape, SpecifyShape
from scipy import sparse, special
from scipy.linalg import lapack

from bayeslm.numerics import Array, expit, softplus

type Kernel = Callable[..., Array | list[Array]]

UFUNCS: dict[str, Callable[..., Array]] = {
    "Add": lambda *terms: reduce(np.add, terms),
    "Mul": lambda *factors: reduce(np.multiply, factors),
    "Sigmoid": expit,
    "Softplus": lambda x: np.where(np.isfinite(x), softplus(x), np.maximum(x, 0)),
    "Log1mexp": lambda x: np.where(x < -np.log(2), np.log1p(-np.exp(x)), np.log(-np.expm1(x))),
    "Psi": special.psi,
    "Clip": np.clip,
    "Identity": lambda x: x,
    "Cast": lambda x: x,  # every result is cast to its declared type
    "Second": lambda like, x: np.broadcast_arrays(like, x)[1],
}
SINGULAR = (ValueError, IndexError, ArithmeticError)  # what an op raises outside its domain


def lifted(value: Array, varies: bool) -> Array:
    return value if varies else np.asarray(value)[..., None, None]


def batch_shape(values: Sequence[Array]) -> tuple[int, ...]:
    return np.broadcast_shapes(*(value.shape[-2:] for value in values))


def _filled(values: Sequence[Array], varies: Sequence[bool]) -> list[Array]:
    """The values with all batch axes at their full length."""
    each = [lifted(value, flag) for value, flag in zip(values, varies)]
    return [np.broadcast_to(value, value.shape[:-2] + batch_shape(each)) for value in each]


def at_point(values: Array, index: tuple[int, ...]) -> Array:
    return values[..., index[0] % values.shape[-2], index[1] % values.shape[-1]]


def at_one_point(node: Apply) -> Callable[..., list[Array]]:
    """The op at one point."""
    if isinstance(node.op, CheckAndRaise):
        return lambda value, *conditions: [value if all(conditions) else np.full(np.shape(value), -np.inf)]
    if isinstance(node.op, Elemwise) and (ufunc := _ufunc(node)):
        return lambda *values: [ufunc(*values)]
    if hasattr(node.op, "fgraph"):  # such as a Scan, which needs linking
        inputs = [each.type() for each in node.inputs]
        return pytensor.function(inputs, node.op.make_node(*inputs).outputs, "FAST_COMPILE", on_unused_input="ignore")

    def perform(*values: Array) -> list[Array]:
        storage: list[list] = [[None] for _ in node.outputs]
        node.op.perform(node, list(values), storage)
        return [cell[0] for cell in storage]

    return perform


def point_by_point(node: Apply, varies: list[bool]) -> Kernel:
    """Any op, point by point. Where it fails, as on a singular matrix or an index out of range, it gives nan."""
    single = at_one_point(node)

    def kernel(*values: Array) -> list[Array]:
        batch = batch_shape([value for value, flag in zip(values, varies) if flag])
        results: list[Array] = []
        for index in np.ndindex(batch):
            try:
                found = single(*(at_point(value, index) if flag else value for value, flag in zip(values, varies)))
            except SINGULAR:
                if not shapes:
                    raise
                continue
            shapes[:] = [np.shape(each) for each in found]
            results = results or blanks(batch)
            for result, each in zip(results, found):
                result[..., *index] = each
        return results or blanks(batch)

    def blanks(batch: tuple[int, ...]) -> list[Array]:
        kinds = [np.dtype(each.dtype) for each in node.outputs]
        return [np.full(size + batch, np.nan if kind.kind == "f" else 0, kind) for size, kind in zip(shapes, kinds)]

    shapes: list[tuple[int, ...]] = []
    return kernel


def _ufunc(node: Apply) -> Callable[..., Array] | None:
    op, dtype = node.op.scalar_op, node.outputs[0].dtype
    function = UFUNCS.get(type(op).__name__)
    if function is None and (spec := getattr(op, "nfunc_spec", None)):
        function = getattr(special if spec[0].startswith("scipy") else np, spec[0].rpartition(".")[2])
    if function is None or len(node.outputs) > 1:
        return None
    if isinstance(op, scalar.Switch | scalar.Second) or not dtype.startswith("float"):
        return lambda *values: np.asarray(function(*values), dtype)
    # NumPy would take the log of a small integer type in half precision.
    return lambda *values: np.asarray(function(*(np.asarray(value, dtype) for value in values)))


@singledispatch
def batched_kernel(op: Op, node: Apply, varies: list[bool]) -> Kernel | None:
    """The op on whole batches, given which inputs vary; None if it has to go point by point."""
    return None


@batched_kernel.register
def _elementwise(op: Elemwise, node: Apply, varies: list[bool]) -> Kernel | None:
    ufunc = _ufunc(node)
    return ufunc and (lambda *values: ufunc(*map(lifted, values, varies)))


@batched_kernel.register
def _check(op: CheckAndRaise, node: Apply, varies: list[bool]) -> Kernel:
    def kernel(*values: Array) -> Array:
        value, *conditions = map(lifted, values, varies)
        holds = np.all(np.broadcast_arrays(*conditions), axis=0)
        return value if holds.all() or value.dtype.kind != "f" else np.where(holds, value, -np.inf)

    return kernel


@batched_kernel.register(basic.ScalarFromTensor | basic.TensorFromScalar | SpecifyShape | pytensor.compile.ViewOp)
def _unchanged(op: Op, node: Apply, varies: list[bool]) -> Kernel:
    return lambda value, *sizes: value


@batched_kernel.register
def _shuffle(op: DimShuffle, node: Apply, varies: list[bool]) -> Kernel:
    order = [*op.shuffle, *op.drop, -2, -1]

    def kernel(x: Array) -> Array:
        return x.transpose(order).reshape(
            *(1 if axis == "x" else x.shape[axis] for axis in op.new_order), *x.shape[-2:]
        )

    return kernel


@batched_kernel.register
def _reduction(op: CAReduce, node: Apply, varies: list[bool]) -> Kernel | None:
    axes = tuple(range(node.inputs[0].ndim)) if op.axis is None else op.axis
    name = type(op.scalar_op).__name__.lower()
    ufunc = getattr(np, {"mul": "multiply", "and": "bitwise_and", "or": "bitwise_or"}.get(name, name), None)
    return ufunc and (lambda x: ufunc.reduce(x, axis=axes, dtype=node.outputs[0].dtype))


@batched_kernel.register(subtensor.Subtensor | subtensor.AdvancedSubtensor | basic.Split | CumOp)
def _along_leading_axes(op: Op, node: Apply, varies: list[bool]) -> Kernel | None:
    return None if any(varies[1:]) else at_one_point(node)


@batched_kernel.register(subtensor.IncSubtensor | subtensor.AdvancedIncSubtensor)
def _write(op: Op, node: Apply, varies: list[bool]) -> Kernel | None:
    if any(varies[2:]):
        return None
    single = at_one_point(node)
    adds_rows = isinstance(op, subtensor.AdvancedIncSubtensor) and not (op.set_instead_of_inc or op.ignore_duplicates)
    adds_rows = adds_rows and op.idx_list == (0,) and node.inputs[2].ndim == 1 and node.inputs[2].dtype != "bool"

    def kernel(x: Array, y: Array, *indices: Array) -> Array:
        x, y = _filled([x, y], varies)
        if not adds_rows:
            return single(x, y, *indices)[0]
        count = len(indices[0])  # a sparse product is many times quicker than np.add.at
        adder = sparse.csc_array((np.ones(count), indices[0] % len(x), np.arange(count + 1)), (len(x), count))
        return x + (adder @ np.broadcast_to(y, (count, *x.shape[1:])).reshape(count, -1)).reshape(x.shape)

    return kernel


@batched_kernel.register
def _join(op: basic.Join, node: Apply, varies: list[bool]) -> Kernel:
    return lambda *values: np.concatenate(_filled(values, varies), axis=op.axis)


@batched_kernel.register
def _vector(op: basic.MakeVector, node: Apply, varies: list[bool]) -> Kernel:
    return lambda *values: np.stack(_filled(values, varies))


@batched_kernel.register
def _repeat(op: basic.Alloc, node: Apply, varies: list[bool]) -> Kernel:
    return lambda x, *sizes: np.broadcast_to(x, (*sizes, *x.shape[-2:]))


@batched_kernel.register
def _reshape(op: Reshape, node: Apply, varies: list[bool]) -> Kernel:
    return lambda x, sizes: x.reshape(*sizes, *x.shape[-2:])


@batched_kernel.register
def _diagonal(op: basic.ExtractDiag, node: Apply, varies: list[bool]) -> Kernel:
    return lambda x: np.moveaxis(x.diagonal(op.offset, op.axis1, op.axis2), -1, -3)


@batched_kernel.register
def _product(op: Dot, node: Apply, varies: list[bool]) -> Kernel:
    def kernel(*values: Array) -> Array:
        left, right = map(lifted, values, varies)
        if left.ndim == right.ndim == 4 and left.shape[-2:] == (1, 1):
            return np.tensordot(left[..., 0, 0], right, 1)
        if left.ndim == right.ndim == 4 and right.shape[-2:] == (1, 1):
            return np.tensordot(right[..., 0, 0], left, (0, 1)).swapaxes(0, 1)
        return np.einsum("...ijab,...jkab->...ikab", left, right, optimize=left.shape[-3] > 1)

    return kernel


@batched_kernel.register
def _blockwise(op: Blockwise, node: Apply, varies: list[bool]) -> Kernel | None:
    core = op.core_op
    if isinstance(core, Dot):
        return _product(core, node, varies)
    if not all(node.inputs[0].type.broadcastable[:-2]):
        return None
    if isinstance(core, Cholesky):
        return partial(_cholesky, lower=core.lower)
    return _solver(core, varies) if isinstance(core, SolveBase) else None


def _cholesky(matrices: Array, *, lower: bool) -> Array:
    size = matrices.shape[-3]
    factors = np.moveaxis(matrices.reshape(size, size, -1), -1, 0).astype(float, order="C")
    for matrix in factors:
        factor, failed = lapack.dpotrf(matrix, lower=lower)
        matrix[:] = np.nan if failed else factor
    return np.moveaxis(factors, 0, -1).reshape(matrices.shape)


def _solver(op: SolveBase, varies: list[bool]) -> Kernel:
    rows = -2 - op.b_ndim
    solve = at_one_point(type(op)(**op._props_dict() | {"b_ndim": 2}).make_node(*pytensor.tensor.dmatrices(2)))
    is_triangular = isinstance(op, SolveTriangular) and not op.unit_diagonal

    def kernel(*values: Array) -> Array:
        matrices, right = map(lifted, values, varies)
        right = np.moveaxis(np.broadcast_to(right, right.shape[:-2] + batch_shape([matrices, right])), rows, 0)
        matrices, solved = matrices.reshape(matrices.shape[-4:]), np.full(right.shape, np.nan)
        if is_triangular and matrices[0, 0].size > len(right):  # more matrices than rows: substitute in all at once
            for i in range(len(right)) if op.lower else reversed(range(len(right))):
                known = slice(i) if op.lower else slice(i + 1, None)
                solved[i] = (right[i] - np.einsum("j...,j...->...", matrices[i, known], solved[known])) / matrices[i, i]
            return np.moveaxis(solved, 0, rows)
        for index in np.ndindex(matrices.shape[-2:]):  # each matrix meets all its right-hand sides at once
            own = (..., *(i if matrices.shape[2 + axis] > 1 else slice(None) for axis, i in enumerate(index)))
            with suppress(*SINGULAR):
                found = solve(matrices[..., *index], right[own].reshape(len(right), -1))[0]
                solved[own] = found.reshape(right[own].shape)
        return np.moveaxis(solved, 0, rows)

    return kernel
