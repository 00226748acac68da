"""A PyMC model's log density as a sum of independent subgraphs, each evaluated and differentiated in batches."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.distributions.transforms import Ordered
from pytensor import scalar
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.rewriting import inline_ofg_node
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph import Constant, Variable, graph_replace, node_rewriter, rewrite_graph
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.math import Sum
from pytensor.tensor.subtensor import AdvancedSubtensor, Subtensor
from pytensor.xtensor.type import XTensorVariable, as_xtensor
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bayeslm.numerics import Array
from bayeslm.ppl import degree, support
from bayeslm.ppl.batched import Program
from bayeslm.ppl.density import Density, Points, steps_of
from bayeslm.ppl.unknowns import Unknown

# From points (m, entries) and shifts (p, entries), the values (m, p, size) at each point plus each shift.
type Shifted = Callable[[Array, Array], Array]

BATCH_CELLS = 2**18  # in the largest array of one evaluation, which then stays in the cache
FEWEST_IN_BATCH = 32  # so that a product with a large matrix is not bound by reading it
MOST_CELLS = 2**23  # unless that would take more than this
OVERFLOW = 300.0  # the square of exp(x) is about to leave the range of a float
SAME = 1e-14  # relative; a product with a matrix may round differently in two columns of a batch
EPSILON = float(np.finfo(float).eps)

_inline = dfs_rewriter(node_rewriter([OpFromGraph])(lambda fgraph, node: inline_ofg_node(node)))


class Subgraph:
    """Some unknowns, and all terms of the log density in which they appear. A point is their entries, end to end."""

    def __init__(
        self,
        unknowns: Sequence[Unknown],
        inputs: Sequence[Variable],
        terms: Sequence[Variable],
        deterministics: dict[str, Variable],
        start: Points,
    ) -> None:
        self.unknowns, self._inputs, self._terms, self.deterministics = unknowns, inputs, terms, deterministics
        self._example = [start[each.name][0].astype(x.dtype) for each, x in zip(unknowns, inputs)]
        if self._unchecked.is_ragged:  # only their sums have the same shape at every point
            self._terms = [term.sum() for term in terms]
            del self._unchecked
        self.start = np.concatenate([np.empty(0), *(np.ravel(value) for value in self._example)])
        self.places = np.split(np.arange(len(self.start)), np.cumsum([each.size for each in unknowns])[:-1])
        self.owner = np.repeat(np.arange(len(unknowns)), [each.size for each in unknowns])
        self.discrete = np.array([each.discrete for each in unknowns])[self.owner]
        self._slopes: dict[int, Variable] = {}

    def _program(self, outputs: Sequence[Variable], *, checks: bool) -> Program:
        return Program(self._inputs, outputs, self._example, checks=checks)

    def _batches(self, points: Array, shifts: Array | None) -> Iterator[Array]:
        for unknown, variable, place in zip(self.unknowns, self._inputs, self.places):
            values = points[:, place].T[..., None]
            if (values == values[:, :1]).all():
                values = values[:, :1]
            if shifts is not None and shifts[:, place].any():
                values = values + shifts[:, place].T[:, None]
            yield values.astype(variable.dtype).reshape(*unknown.shape, *values.shape[1:])

    def _run(self, program: Program, points: Array, shifts: Array | None, read: Callable[..., Array]) -> Array:
        """`read` of the program's outputs, each flattened to (size, m, p), in batches of a good size: (m, p, ...)."""
        count, most = 1 if shifts is None else len(shifts), max(BATCH_CELLS // program.width, 1)
        across = min(count, max(most, min(FEWEST_IN_BATCH, MOST_CELLS // program.width)))
        down, rows = max(most // across, 1), []
        turn = (-1, -2) if min(down, len(points)) > across else (-1, -1)  # NumPy is quickest along a long last axis
        for i in range(0, len(points), down):
            row = []
            for j in range(0, count, across):
                some = None if shifts is None else shifts[j : j + across]
                outputs = program([each.swapaxes(*turn).copy() for each in self._batches(points[i : i + down], some)])
                found = read(*(each.reshape(-1, *each.shape[-2:]).swapaxes(*turn) for each in outputs))
                batch = len(points[i : i + down]), 1 if some is None else len(some)
                row.append(np.broadcast_to(np.moveaxis(found, 0, -1), (*batch, len(found))))
            rows.append(np.concatenate(row, axis=1))
        return np.concatenate(rows)

    def _shifted(self, program: Program) -> Shifted:
        return lambda points, shifts: self._run(program, points, shifts, _end_to_end)

    @cached_property
    def _nodes(self) -> list[pytensor.graph.Apply]:
        return list(toposort(self._terms))

    @cached_property
    def _density(self) -> Program:
        """The terms, then what their rounding grows with, then how near the exponential of a scalar is to overflow."""

        def of_kind(kind: type) -> list[pytensor.graph.Apply]:
            return [n for n in self._nodes if isinstance(n.op, Elemwise) and isinstance(n.op.scalar_op, kind)]

        log_gammas = [abs(node.outputs[0]).sum() for node in of_kind(scalar.GammaLn)]
        exponents = [abs(node.inputs[0]).sum() for node in of_kind(scalar.Exp) if all(node.inputs[0].broadcastable)]
        sums = [pt.add(0.0, 0.0, *each) for each in (log_gammas, exponents)]
        return self._program([*self._terms, *sums], checks=True)

    @property
    def cost(self) -> int:
        """Roughly the arithmetic that one point takes."""
        return self._density.cost

    def log_density(self, points: Array, elements: Array | None = None) -> tuple[Array, Array]:
        """At points (m, entries), the sum (m,) of all the terms' elements or of the flagged ones, and its rounding."""

        def read(*outputs: Array) -> Array:
            *terms, log_gammas, exponents = outputs
            if elements is not None:
                ends = np.cumsum([len(term) for term in terms])
                terms = [term[flags] for term, flags in zip(terms, np.split(elements, ends[:-1]))]
            total = sum((term.sum(axis=0, keepdims=True) for term in terms), np.zeros((1, 1, 1)))
            return _end_to_end(total, log_gammas, exponents)

        total, log_gammas, exponents = self._run(self._density, points, None, read)[:, 0].T
        rounding = np.where(np.isfinite(total), EPSILON * log_gammas, np.where(exponents > OVERFLOW, np.inf, 0))
        return np.where(np.isnan(total), -np.inf, total), np.nan_to_num(rounding, posinf=np.inf)

    @cached_property
    def _unchecked(self) -> Program:
        return self._program(self._terms, checks=False)

    @cached_property
    def _term_of_element(self) -> Array:
        terms = self._unchecked(list(self._batches(self.start[None], None)))
        return np.repeat(np.arange(len(terms)), [term.size for term in terms])

    @property
    def element_count(self) -> int:
        """In all the terms together."""
        return len(self._term_of_element)

    def changed(self, point: Array, steps: Array) -> sparse.csr_array:
        """Which elements (entries, elements) change when each entry of a point takes its step alone."""
        elements, rows = self._shifted(self._unchecked), []
        for start in range(0, len(point), FEWEST_IN_BATCH):
            shifts = np.eye(min(FEWEST_IN_BATCH, len(point) - start), len(point), start) * steps
            values = np.nan_to_num(elements(point[None], np.vstack([0 * steps, shifts]))[0])
            rows.append(sparse.csr_array(~np.isclose(values[1:], values[0], rtol=SAME, atol=0)))
        return sparse.vstack(rows)

    def with_level_terms(self, changed: sparse.csr_array) -> sparse.csr_array:
        """A term that never changed, such as a bound on a sum, is taken to tie all the entries that it reads."""
        found = degree.degrees(self._nodes, self._sources, frozenset(range(len(self.start))))
        changed, seen = changed.tolil(), self._term_of_element[changed.sum(axis=0) > 0]
        for k in np.setdiff1d(self._term_of_element, seen):
            entries = list(found.get(self._terms[k], degree.CONSTANT).entries)
            changed[np.ix_(entries, np.flatnonzero(self._term_of_element == k))] = True
        return changed.tocsr()

    def gradient(self, entries: Array, among: Array) -> Shifted | None:
        """The slopes of the log density along some entries, if PyTensor knows them.

        It is differentiated at once for all the entries that these are `among`, whose turn may come.
        """
        if not self._differentiate(among) and not self._differentiate(entries):
            return None
        owners = np.unique(self.owner[entries])
        program = self._program([self._slopes[k] for k in owners], checks=False)
        rows = np.searchsorted(np.concatenate([self.places[k] for k in owners]), entries)
        return lambda points, shifts: self._run(program, points, shifts, lambda *slopes: _end_to_end(*slopes)[rows])

    def _differentiate(self, entries: Array) -> bool:
        if owners := [k for k in np.unique(self.owner[entries]) if k not in self._slopes]:
            total = pt.add(0.0, *(term.sum() for term in self._terms))
            try:
                slopes = pytensor.grad(total, [self._inputs[k] for k in owners], disconnected_inputs="ignore")
            except (NotImplementedError, pytensor.gradient.NullTypeGradError):
                return False
            self._slopes.update(zip(owners, slopes))
        return True

    @cached_property
    def term_counts(self) -> Array:
        """In how many terms each unknown appears."""
        return _uses(self._terms, self._inputs).sum(axis=0)

    def deterministic(self, name: str) -> Shifted:
        return self._shifted(self._program([self.deterministics[name]], checks=False))

    @cached_property
    def _sources(self) -> dict[Variable, frozenset[int]]:
        """The inputs and what fixed indices pick from them, such as b[2], with the entries that they hold."""
        positions = {x: place.reshape(each.shape) for x, place, each in zip(self._inputs, self.places, self.unknowns)}
        for node in toposort([*self._terms, *self.deterministics.values()]):
            picks = isinstance(node.op, Subtensor | AdvancedSubtensor) and node.inputs[0] in positions
            if picks and all(isinstance(index, Constant) for index in node.inputs[1:]):
                picker = Program(node.inputs[:1], node.outputs, [positions[node.inputs[0]]])
                positions[node.outputs[0]] = picker([positions[node.inputs[0]][..., None, None]])[0][..., 0, 0]
        return {variable: frozenset(np.ravel(entries).tolist()) for variable, entries in positions.items()}

    def degree(self, entries: Array, name: str | None = None) -> degree.Degree:
        """Of the log density, or of a named deterministic, as a polynomial in some entries."""
        outputs = self._terms if name is None else [self.deterministics[name]]
        nodes = self._nodes if name is None else list(toposort(outputs))
        found = degree.degrees(nodes, self._sources, frozenset(entries.tolist()))
        orders, used, culprits = zip(*(found.get(each, degree.CONSTANT) for each in outputs))
        return degree.Degree(max(orders), frozenset().union(*used), frozenset().union(*culprits))


def _end_to_end(*outputs: Array) -> Array:
    batch = np.broadcast_shapes(*(each.shape[1:] for each in outputs))
    return np.concatenate([np.broadcast_to(each, (len(each), *batch)) for each in outputs])


def _uses(values: Sequence[Variable], inputs: Sequence[Variable]) -> Array:
    """Which inputs each value is computed from: (values, inputs)."""
    reached = [set(ancestors([value])) for value in values]
    return np.array([[x in each for x in inputs] for each in reached], dtype=bool).reshape(len(values), len(inputs))


def _summands(term: Variable) -> Iterator[Variable]:
    """A potential may add up terms that have nothing to do with each other."""
    op = term.owner and term.owner.op
    if isinstance(op, Sum):
        yield from _summands(term.owner.inputs[0])
    elif isinstance(op, Elemwise) and isinstance(op.scalar_op, scalar.Add) and not term.ndim:
        for each in term.owner.inputs:
            yield from _summands(each)
    else:
        yield term


def _without_dims(inputs: list[Variable], outputs: list[Variable]) -> tuple[list[Variable], list[Variable]]:
    """The variables of `pymc.dims` are tensors with named axes. This gives the same graph between plain tensors."""
    plain = [x.values.type() if isinstance(x, XTensorVariable) else x for x in inputs]
    named = {x: as_xtensor(tensor, dims=x.dims) for x, tensor in zip(inputs, plain) if tensor is not x}
    outputs = [each.values if isinstance(each, XTensorVariable) else each for each in outputs]
    return plain, graph_replace(outputs, named, strict=False) if named else outputs


def split(density: Density) -> tuple[list[Subgraph], Subgraph]:
    """The independent subgraphs of a model, and the whole of it, which alone holds every deterministic.

    Values of `pm.Data` are copied, so that later changes to the model leave the subgraphs as they are.
    """
    model, start = density.model, support.feasible_start(density)
    inputs, terms, named, images = density.terms()
    for rv, image in images.items():  # the other transforms only restate the range of each entry
        if any(isinstance(step, Ordered) for step in steps_of(model.rvs_to_transforms[rv])):
            terms.append(pt.switch(pt.isnan(image), -np.inf, 0.0))
    graph = [each for term in terms for each in _summands(term)]
    count = len(graph)
    graph += named.values()
    data = [
        each for each in ancestors(graph) if isinstance(each, SharedVariable) and isinstance(each, pt.TensorVariable)
    ]
    frozen = {each: pt.constant(each.get_value(), dtype=each.dtype) for each in data}
    graph = graph_replace(graph, frozen) if frozen else graph
    inputs, graph = _without_dims(inputs, graph)
    graph = rewrite_graph(
        graph, include=("lower_xtensor", "canonicalize", "stabilize"), custom_rewrite=_inline, clone=True
    )
    terms, named = graph[:count], dict(zip(named, graph[count:]))
    unknowns = [Unknown.of(model, rv, start[rv.name].shape[1:]) for rv in model.free_RVs]
    in_terms, in_named = _uses(terms, inputs), _uses(list(named.values()), inputs)
    incidence = sparse.csr_array(in_terms, dtype=int)
    parts, part_of = connected_components(incidence.T @ incidence, directed=False)
    part_of_term = part_of[in_terms.argmax(axis=1)]  # a constant goes with the first unknown
    found = []
    for part in range(parts):
        own = np.flatnonzero(part_of == part)
        found.append(
            Subgraph(
                [unknowns[k] for k in own],
                [inputs[k] for k in own],
                [term for term, each in zip(terms, part_of_term) if each == part] or [pt.constant(0.0)],
                {name: named[name] for name, used in zip(named, in_named) if set(part_of[used]) == {part}},
                start,
            )
        )
    return found, Subgraph(unknowns, inputs, terms, named, start)
