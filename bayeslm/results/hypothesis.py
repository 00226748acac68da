"""The posterior probability of a linear inequality, or of a chain of them such as an interval."""

import ast
import re
import warnings
from collections.abc import Callable
from itertools import pairwise

import numpy as np

from bayeslm.contract import Exact, Result
from bayeslm.errors import ModelError, listing, suggestion
from bayeslm.numerics import Array

EXACT_DRAWS = 200_000  # where an exact posterior has no closed form; the standard error is then at most 0.0012
LONGEST_STATEMENT = 10_000
MOST_COMPARISONS = 20  # their joint draws take memory, and no hypothesis that a person writes has more


def probability(result: Result, statement: str, draws: Callable[[], Array], rng: np.random.Generator) -> float:
    forms = _linear_forms(statement, result.layout.names)
    weights, constants = forms[:, :-1], forms[:, -1]
    if result.exact is None:
        combinations = draws() @ weights.T
    elif (found := _closed_form(result.exact, weights, constants)) is not None:
        return found
    else:
        combinations = result.exact.draw_combinations(weights, EXACT_DRAWS, rng)
    return float(np.mean((combinations + constants > 0).all(axis=1)))


def _closed_form(result: Exact, weights: Array, constants: Array) -> float | None:
    """If all the inequalities bound one combination, and its distribution is known."""
    largest = np.abs(weights[0]).argmax()
    direction = -weights[0]  # so that one bound is an upper one, whose tail keeps its digits
    multiples = weights[:, largest] * direction[largest]
    with np.errstate(all="ignore"):
        if not np.allclose(weights, np.outer(multiples, direction), rtol=1e-14, atol=0):
            return None
        bounds = -constants / multiples
        low, high = bounds[multiples > 0].max(initial=-np.inf), bounds[multiples < 0].min()
        if low >= high:
            return 0.0
        if (known := result.combinations(direction[None])) is not None:
            below = known.cdf(np.array([[low], [high]]))[:, 0]
        elif np.count_nonzero(direction) == 1:
            below = np.array([_cdf(result, largest, end) for end in sorted(direction[largest] * np.array([low, high]))])
        else:
            return None
    return float(np.clip(below[1] - below[0], 0, 1))


def _cdf(result: Exact, position: np.intp, x: float) -> float:
    return float(x > 0 if np.isinf(x) else result.marginals.cdf(np.full(len(result.layout.names), x))[position])


def _linear_forms(statement: str, names: list[str]) -> Array:
    """For each comparison, weights and a constant (size + 1,) such that it says weights · theta + constant > 0."""
    problem = ModelError(
        f"Cannot read {str(statement)[:200]!r} as a linear inequality in the parameters, such as 'a - 2 * b > 0' "
        "or '-0.1 < b < 0.1'."
    )
    if not isinstance(statement, str) or len(statement) > LONGEST_STATEMENT:
        raise problem
    present = sorted((name for name in names if name in statement), key=len, reverse=True)
    words = "|".join([*map(re.escape, present), r"[^\W\d][\w.]*"])

    def hide(match: re.Match[str]) -> str:
        if (name := match[1] or match[2]) not in names:
            raise ModelError(f"There is no parameter {name!r}.{suggestion(name, names)} There are {listing(names)}.")
        return f" _{names.index(name)} "

    def form(node: ast.AST) -> Array:
        match node:
            case ast.Constant(value=int() | float() as value):
                return np.append(np.zeros(len(names)), float(value))
            case ast.Name(id=hidden):
                return (np.arange(len(names) + 1) == int(hidden[1:])).astype(float)
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                return form(operand) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(left, ast.Add() | ast.Sub() as sign, right):
                return form(left) + form(right) * (-1 if isinstance(sign, ast.Sub) else 1)
            case ast.BinOp(left, ast.Mult() | ast.Div() as sign, right):
                a, b = form(left), form(right)
                if not b[:-1].any() and (b[-1] or isinstance(sign, ast.Mult)):
                    return a * b[-1] if isinstance(sign, ast.Mult) else a / b[-1]
                if not a[:-1].any() and isinstance(sign, ast.Mult):
                    return b * a[-1]
        raise problem

    def comparison(order: ast.cmpop, left: ast.expr, right: ast.expr) -> Array:
        match order:
            case ast.Gt() | ast.GtE():
                return form(left) - form(right)
            case ast.Lt() | ast.LtE():
                return form(right) - form(left)
        raise problem

    hidden = re.sub(rf"`([^`]+)`|(?<![\w.])({words})(?![\w])", hide, statement)
    if "#" in hidden:  # Python would drop the rest as a comment
        raise problem
    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            match ast.parse(hidden.strip(), mode="eval").body:
                case ast.Compare(first, orders, rest) if len(orders) <= MOST_COMPARISONS:
                    sides = pairwise([first, *rest])
                    forms = np.array([comparison(order, *pair) for order, pair in zip(orders, sides)])
                    if np.isfinite(forms).all() and forms[:, :-1].any(axis=1).all():
                        return forms / np.abs(forms[:, :-1]).max(axis=1, keepdims=True)  # so that nothing overflows
    except (SyntaxError, RecursionError, MemoryError, OverflowError, ValueError):
        pass
    raise problem
