"""A PyTensor graph evaluated at many points at once, with nothing to compile."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pytensor import scalar
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import toposort
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor import basic, subtensor
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.shape import Reshape, Shape, Shape_i

from bayeslm.numerics import Array
from bayeslm.ppl.kernels import Kernel, at_one_point, at_point, batch_shape, batched_kernel, lifted, point_by_point

CALL_COST = 10_000  # cells that NumPy works through in the time of one call of an op


class _Step(NamedTuple):
    kernel: Kernel
    inputs: list[Variable]
    outputs: list[Variable]


class Program:
    """Maps batches of the inputs to batches of the outputs. A failed check gives −inf, or with `checks` off, nothing.

    `example` holds one value for each input, which fixes all shapes. What does not vary is computed here, once.
    """

    def __init__(
        self, inputs: Sequence[Variable], outputs: Sequence[Variable], example: Sequence[Array], *, checks: bool = True
    ) -> None:
        self.inputs, self.outputs = inputs, outputs
        self._fixed: dict[Variable, Array] = {}
        self._steps: list[_Step] = []
        self._looped: set[Variable] = set()
        nodes = list(toposort(outputs, blockers=inputs))
        varying = {variable: value[..., None, None] for variable, value in zip(inputs, example)}
        for variable in [*outputs, *(each for node in nodes for each in node.inputs)]:
            if variable.owner is None and variable not in varying:
                self._fixed[variable] = variable.data if isinstance(variable, Constant) else variable.get_value()
        self.is_ragged = False  # whether some shape depends on the point, as that of x[:k] does
        with np.errstate(all="ignore"):
            for node in nodes:
                self._add(node, varying, checks)
        self._steps = _needed(self._steps, outputs)
        sizes = [1, *(varying[each].size for step in self._steps for each in step.outputs)]
        self.width = max(sizes)  # of the largest array, for one point
        self.cost = sum(sizes) + CALL_COST * sum(step.outputs[0] in self._looped for step in self._steps)
        self._last_use = {each: number for number, step in enumerate(self._steps) for each in step.inputs}

    def _add(self, node: Apply, varying: dict[Variable, Array], checks: bool) -> None:
        inputs = node.inputs[:1] if isinstance(node.op, CheckAndRaise) and not checks else node.inputs
        varies = [each in varying for each in inputs]
        values = [varying[each] if each in varying else self._fixed[each] for each in inputs]
        self.is_ragged |= _sets_a_shape(node, varies)
        if not any(varies) or (_reads_only_shapes(node, varies) and not self.is_ragged):
            single = [value[..., 0, 0] if flag else value for value, flag in zip(values, varies)]
            self._fixed.update(zip(node.outputs, at_one_point(node)(*single)))
            return
        if self.is_ragged or (kernel := batched_kernel(node.op, node, varies)) is None:
            kernel = point_by_point(node, varies)
            self._looped.update(node.outputs[:1])
        self._steps.append(_Step(kernel, list(inputs), node.outputs))
        varying.update(zip(node.outputs, _listed(kernel(*values))))

    def __call__(self, batches: Sequence[Array]) -> list[Array]:
        if self.is_ragged and (batch := batch_shape(batches)) != (1, 1):
            each = [
                self([at_point(values, index)[..., None, None] for values in batches]) for index in np.ndindex(batch)
            ]
            return [np.concatenate(parts, axis=-1).reshape(*parts[0].shape[:-2], *batch) for parts in zip(*each)]
        values = self._fixed | dict(zip(self.inputs, batches))
        for number, (kernel, inputs, outputs) in enumerate(self._steps):
            values.update(zip(outputs, _listed(kernel(*(values[each] for each in inputs)))))
            for each in inputs:
                if self._last_use[each] == number and each not in self.outputs:
                    values.pop(each, None)
        return [lifted(values[each], each not in self._fixed) for each in self.outputs]


def _needed(steps: list[_Step], outputs: Sequence[Variable]) -> list[_Step]:
    wanted, kept = set(outputs), []
    for step in reversed(steps):
        if wanted.intersection(step.outputs):
            wanted.update(step.inputs)
            kept.append(step)
    return kept[::-1]


def _reads_only_shapes(node: Apply, varies: list[bool]) -> bool:
    fills = isinstance(node.op, Elemwise) and isinstance(node.op.scalar_op, scalar.Second) and not varies[1]
    return fills or isinstance(node.op, Shape | Shape_i)


def _sets_a_shape(node: Apply, varies: list[bool]) -> bool:
    if isinstance(node.op, subtensor.Subtensor):
        return any(varies[1:]) and any(isinstance(index, slice) for index in node.op.idx_list)
    if isinstance(node.op, subtensor.AdvancedSubtensor):
        return any(flag and each.dtype == "bool" for each, flag in zip(node.inputs[1:], varies[1:]))
    if isinstance(node.op, basic.Alloc | Reshape):
        return any(varies[1:])
    return isinstance(node.op, basic.ARange | basic.Nonzero) and any(varies)


def _listed(result: Array | list[Array]) -> list[Array]:
    return result if isinstance(result, list) else [result]
