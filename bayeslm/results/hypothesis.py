"""The posterior probability of a linear inequality."""

import ast
import re
from collections.abc import Callable

import numpy as np

from bayeslm.answer import Answer, Exact
from bayeslm.errors import ModelError, listing, suggestion
from bayeslm.numerics import Array


def probability(answer: Answer, statement: str, draws: Callable[[], Array]) -> float:
    names, size = answer.spec.names, len(answer.spec.coefficients)
    form = _linear_form(statement, names)
    weights, constant = form[:-1], form[-1]
    if isinstance(answer, Exact):
        if not weights[size:].any() and (combination := answer.linear(-weights[None, :size])) is not None:
            return float(combination.cdf(np.array([constant]))[0])
        if len(used := np.flatnonzero(weights)) == 1:
            below = answer.marginals.cdf(np.full(len(names), -constant / weights[used[0]]))[used[0]]
            return float(1 - below if weights[used[0]] > 0 else below)
    return float(np.mean(draws() @ weights + constant > 0))


def _linear_form(statement: str, names: list[str]) -> Array:
    """Weights and a constant (size + 1,) such that the statement says weights · theta + constant > 0."""
    problem = ModelError(
        f"Cannot read {str(statement)[:200]!r} as one linear inequality in the parameters, such as 'a - 2 * b > 0'."
    )
    if not isinstance(statement, str) or len(statement) > 10_000:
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

    hidden = re.sub(rf"`([^`]+)`|(?<![\w.])({words})(?![\w])", hide, statement)
    try:
        match ast.parse(hidden.strip(), mode="eval").body:
            case ast.Compare(left, [ast.Gt() | ast.GtE() | ast.Lt() | ast.LtE() as order], [right]):
                difference = (form(left) - form(right)) * (1 if isinstance(order, ast.Gt | ast.GtE) else -1)
                if difference[:-1].any():
                    return difference
    except (SyntaxError, RecursionError, MemoryError, OverflowError, ValueError):
        pass
    raise problem
