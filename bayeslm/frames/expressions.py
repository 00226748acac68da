"""The factors of a formula, such as log(x) or C(g, contr.sum): parsed against a short list, and never run as code."""

import ast
import re
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bayeslm import limits
from bayeslm.errors import ModelError, listing, suggestion

_UFUNCS = """abs absolute arccos arccosh arcsin arcsinh arctan arctan2 arctanh cbrt ceil clip cos cosh deg2rad exp
    exp2 expm1 floor hypot log log10 log1p log2 logaddexp maximum minimum power rad2deg reciprocal round sign sin sinh
    sqrt square tan tanh where"""
ELEMENTWISE: dict[str, Callable[..., Any]] = {name: getattr(np, name) for name in _UFUNCS.split()}
TRANSFORMS = ("C", "I", "center", "scale", "poly", "bs", "cr", "cc", "offset")
CONTRASTS = {
    "contr.treatment": "treatment", "Treatment": "treatment", "contr.sum": "sum", "Sum": "sum",
    "contr.helmert": "helmert", "Helmert": "helmert", "contr.diff": "diff", "Diff": "diff",
    "contr.poly": "poly", "Poly": "poly", "contr.SAS": "SAS",
}  # fmt: skip
CONSTANTS = {"True": True, "False": False, "None": None, "np.pi": np.pi, "np.e": np.e}
OPERATORS = {
    ast.Add: "add", ast.Sub: "subtract", ast.Mult: "multiply", ast.Div: "divide", ast.Pow: "power", ast.Mod: "mod",
    ast.FloorDiv: "floor_divide", ast.USub: "negative", ast.UAdd: "positive", ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or", ast.Invert: "logical_not", ast.Eq: "equal", ast.NotEq: "not_equal", ast.Lt: "less",
    ast.LtE: "less_equal", ast.Gt: "greater", ast.GtE: "greater_equal",
}  # fmt: skip
_WORDS = re.compile(
    r"""(?P<text>"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|`(?P<quoted>[^`]*)`"""
    r"|(?P<number>(?:\d[\d_]*\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)|(?P<name>[^\W\d][\w.]*)"
)
_AGGREGATES = {"mean", "std", "var", "sum", "min", "max", "median", "rank", "shift", "diff", "cumsum", "lag", "len"}


@dataclass(frozen=True)
class Name:
    text: str  # a column


@dataclass(frozen=True)
class Literal:
    text: str
    value: Any = field(compare=False)


@dataclass(frozen=True)
class Call:
    text: str  # as formulaic would print it; the key of any learned state
    function: str
    arguments: tuple["Node", ...]
    keywords: tuple[tuple[str, "Node"], ...] = ()
    kind: str = "transform"  # or "operator", "elementwise", "own" or "contrast"


type Node = Name | Literal | Call


def columns_of(node: Node) -> list[str]:
    if isinstance(node, Call):
        return [name for child in (*node.arguments, *dict(node.keywords).values()) for name in columns_of(child)]
    return [node.text] if isinstance(node, Name) else []


def without_c(node: Node) -> Node:
    """The g of C(g), or any other node itself."""
    return node.arguments[0] if isinstance(node, Call) and node.function == "C" and node.arguments else node


def parse_expression(source: str, functions: Container[str]) -> Node:
    """Every word becomes a placeholder first, so that any column name parses and no Python name resolves."""
    words: list[tuple[str, bool]] = []

    def hide(match: re.Match[str]) -> str:
        if match["text"] or match["number"]:
            return match[0]
        words.append((match["name"] or match["quoted"], not match["name"]))
        return f" _{len(words) - 1}_ "

    def text(node: ast.AST) -> str:
        def show(match: re.Match[str]) -> str:
            if not match["name"]:
                return match[0]
            word, quoted = (
                words[int(match["name"].strip("_"))] if re.fullmatch(r"_\d+_", match[0]) else (match[0], False)
            )
            return f"`{word}`" if quoted and not word.isidentifier() else word

        return _WORDS.sub(show, ast.unparse(node))

    def word(node: ast.Name | str) -> str:
        return words[int((node if isinstance(node, str) else node.id).strip("_"))][0]

    def call(node: ast.Call, depth: int, place: str) -> Call:
        if not isinstance(node.func, ast.Name) or any(keyword.arg is None for keyword in node.keywords):
            raise _refusal(text(node.func), source)
        name = word(node.func)
        short = name.removeprefix("np.").removeprefix("numpy.")
        if name in functions:
            kind = "own"
        elif name in TRANSFORMS:
            kind = "transform"
        elif name in CONTRASTS and place == "C":
            kind = "contrast"
        elif short in ELEMENTWISE and not node.keywords:
            kind, name = "elementwise", short
        else:
            raise _refusal(name, source)
        arguments = tuple(convert(child, depth + 1, name if i else "") for i, child in enumerate(node.args))
        keywords = tuple((word(k.arg or ""), convert(k.value, depth + 1, name)) for k in node.keywords)
        return Call(text(node), name, arguments, keywords, kind)

    def convert(node: ast.AST, depth: int, place: str = "") -> Node:
        if depth > 4 * limits.FORMULA_NESTING:
            raise ModelError(f"{source[:60]!r}... chains too many operations. Compute the column beforehand.")
        match node:
            case ast.Constant(value=int() | float() | str() as value):
                return Literal(text(node), _for_numpy(value))
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
                return Literal(text(node), _for_numpy(-number))
            case ast.Name() if text(node) in CONSTANTS and not words[int(node.id.strip("_"))][1]:
                return Literal(text(node), CONSTANTS[word(node)])
            case ast.Name() if place == "C" and word(node) in CONTRASTS:
                return Call(text(node), word(node), (), kind="contrast")
            case ast.Name():
                return Name(word(node))
            case ast.List(elts=items) | ast.Tuple(elts=items) if place:
                values = [convert(item, depth + 1, place) for item in items]
                if all(isinstance(value, Literal) for value in values):
                    return Literal(text(node), [value.value for value in values if isinstance(value, Literal)])
            case ast.BinOp(op=ast.BitXor()):
                raise ModelError(f"In {source!r}, ^ is not a power. Write ** instead, as in I(x**2).")
            case ast.Call():
                return call(node, depth, place)
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in OPERATORS:
                operands = convert(left, depth + 1), convert(right, depth + 1)
                return Call(text(node), OPERATORS[type(op)], operands, kind="operator")
            case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
                return Call(text(node), OPERATORS[type(sign)], (convert(operand, depth + 1),), kind="operator")
        raise _refusal(text(node), source)

    try:
        return convert(ast.parse(_WORDS.sub(hide, source).strip(), mode="eval").body, 0)
    except ModelError:
        raise
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ModelError(
            f"{source[:200]!r} is not allowed in a formula, which takes only columns, numbers, operators and known "
            "functions. Put a name with spaces in `backticks`, and join conditions with & and |."
        ) from None


def _for_numpy(value: int | float | str) -> int | float | str:
    """NumPy has no integers of more than 64 bits."""
    return float(str(value)) if isinstance(value, int) and not -(2**63) <= value < 2**64 else value


def _refusal(what: str, source: str) -> ModelError:
    last = what.rsplit(".", 1)[-1]
    if last in _AGGREGATES:
        return ModelError(
            f"{what!r} in {source!r} depends on the rest of the column, so new rows would be transformed differently. "
            "Use center(x) or scale(x), which remember the fitted rows, or compute the column beforehand."
        )
    return ModelError(
        f"{what[:200]!r} is not allowed in a formula.{suggestion(last, [*TRANSFORMS, *ELEMENTWISE])} A formula takes "
        f"columns, numbers, operators, {listing(TRANSFORMS)} and elementwise functions such as log and sqrt. "
        "Pass a function of your own as functions={'name': function}."
    )


def first_argument(node: Call) -> Node:
    if not node.arguments:
        raise ModelError(f"{node.text!r} needs a column as its first argument.")
    return node.arguments[0]


def settings_of(node: Call, names: tuple[str, ...], skip: int = 1) -> dict[str, Any]:
    """The arguments after the column, by name. They must be written out, not computed."""
    given = [*zip(names, node.arguments[skip:]), *node.keywords]
    if len(node.arguments) - skip > len(names) or len(dict(given)) < len(given) or not set(dict(given)) <= set(names):
        raise ModelError(f"Cannot read the arguments of {node.text!r}. Its settings are: {listing(names) or 'none'}.")
    for name, value in given:
        if not isinstance(value, Literal) and getattr(value, "kind", "") != "contrast":
            raise ModelError(f"In {node.text!r}, {name} must be written out as a number, a text or a list of them.")
    return {name: value.value if isinstance(value, Literal) else value for name, value in given}
