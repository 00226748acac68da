"""Whether a graph is a polynomial of low degree in some entries of its inputs, read from its ops.

Numbers could not tell x + 1e-12 x³ from x, or see a bound that lies far out. Ops with no rule here, such as indexing,
joining or a Scan, are taken to be linear in their data, which the density identity then confirms or refutes.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pytensor import scalar
from pytensor.graph import Apply, Constant, Variable
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.blockwise import Blockwise
from pytensor.tensor.elemwise import CAReduce, Elemwise
from pytensor.tensor.linalg.decomposition.cholesky import Cholesky
from pytensor.tensor.linalg.solvers.core import SolveBase
from pytensor.tensor.math import Dot
from pytensor.tensor.shape import Shape, Shape_i

NOT_POLYNOMIAL = 1000
LINEAR = scalar.Add | scalar.Sub | scalar.Neg | scalar.Identity


class Degree(NamedTuple):
    order: int
    entries: frozenset[int]  # on which the value depends
    culprits: frozenset[int] = frozenset()  # those that first took it past a quadratic


CONSTANT = Degree(0, frozenset())


def degrees(
    nodes: Sequence[Apply], sources: Mapping[Variable, frozenset[int]], chosen: frozenset[int]
) -> dict[Variable, Degree]:
    """Of each value that depends on the `chosen` entries. `sources` has the entries of inputs and their pieces."""
    found = {variable: Degree(1, entries & chosen) for variable, entries in sources.items() if entries & chosen}
    for node in nodes:
        if node.outputs[0] in sources or isinstance(node.op, Shape | Shape_i):
            continue
        inputs = [found.get(each, CONSTANT) for each in node.inputs]
        if isinstance(node.op, CheckAndRaise):
            inputs = inputs[:1]
        elif isinstance(node.op, Elemwise) and isinstance(node.op.scalar_op, scalar.Second):
            inputs[0] = CONSTANT
        if not any(each.order for each in inputs):
            continue
        order, blamed = _order(node, [each.order for each in inputs])
        culprits = frozenset().union(*(each.culprits for each in inputs))
        if order > 2 and not culprits:
            culprits = frozenset().union(*(each.entries for each in inputs[blamed]))
        degree = Degree(min(order, NOT_POLYNOMIAL), frozenset().union(*(each.entries for each in inputs)), culprits)
        found.update(dict.fromkeys(node.outputs, degree))
    return found


def _order(node: Apply, orders: list[int]) -> tuple[int, slice]:
    """The degree of an op's result, and which of its inputs are to blame if that is too high."""
    op, everything, first, second = node.op, slice(None), slice(0, 1), slice(1, 2)
    op = op.core_op if isinstance(op, Blockwise) else op.scalar_op if isinstance(op, Elemwise) else op
    if not node.outputs[0].dtype.startswith("float") or isinstance(op, Cholesky):
        return NOT_POLYNOMIAL, everything
    if isinstance(op, scalar.Mul | Dot):
        return sum(orders), everything
    if isinstance(op, scalar.TrueDiv):
        return (NOT_POLYNOMIAL, second) if orders[1] else (orders[0], first)
    if isinstance(op, scalar.Switch | SolveBase):
        return (NOT_POLYNOMIAL, first) if orders[0] else (max(orders), everything)
    if isinstance(op, scalar.Sqr):
        return 2 * orders[0], everything
    if isinstance(op, scalar.Pow) and isinstance(power := node.inputs[1], Constant) and power.unique_value in (1, 2):
        return int(power.unique_value) * orders[0], everything
    if isinstance(op, CAReduce):
        op = op.scalar_op
    if isinstance(op, scalar.ScalarOp) and not isinstance(op, LINEAR | scalar.Cast | scalar.Second):
        return NOT_POLYNOMIAL, everything
    return max(orders), everything
