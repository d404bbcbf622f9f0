"""A calculator that walks the syntax tree of its input and runs none of it."""

import ast
import math
import operator
from collections.abc import Callable
from typing import Any

MAX_CHARACTERS = 500
MAX_DEPTH = 100
MAX_DIGITS = 100

TOO_LARGE = f"numbers are limited to {MAX_DIGITS} digits"
TOO_DEEP = f"an expression is limited to {MAX_DEPTH} nested operations"
NOT_ARITHMETIC = "use only numbers, brackets and + - * / // % **, with no commas or units"

# Replaced before parsing, so that ^ binds as tightly as a power should.
SPELLINGS = str.maketrans({"^": "**", "\N{MULTIPLICATION SIGN}": "*", "\N{DIVISION SIGN}": "/", "\N{MINUS SIGN}": "-"})


def calculator(expression: str) -> str:
    """Evaluate an arithmetic expression.

    Args:
        expression: Numbers, brackets and the operators + - * / // % **.
    """
    if len(expression) > MAX_CHARACTERS:
        raise ValueError(f"an expression is limited to {MAX_CHARACTERS} characters")
    try:
        tree = ast.parse(" ".join(expression.translate(SPELLINGS).split()), mode="eval")
    except (SyntaxError, ValueError):
        raise ValueError(NOT_ARITHMETIC) from None
    except (RecursionError, MemoryError):
        raise ValueError(TOO_DEEP) from None
    try:
        value = _evaluate(tree.body, depth=0)
    except ZeroDivisionError:
        raise ValueError("division by zero") from None
    # Fifteen digits are all that a float is sure of: 0.1 + 0.2 reads 0.3.
    return str(value) if isinstance(value, int) else f"{value + 0.0:.15g}"


def _power(base: float, exponent: float) -> Any:
    """Its size is checked first, because working out 9**9**9 would take hours."""
    if base and exponent * math.log10(abs(base)) > MAX_DIGITS:
        raise ValueError(TOO_LARGE)
    if base < 0 and exponent != int(exponent):
        raise ValueError("the result is not a real number")
    return base**exponent


OPERATIONS: dict[type[ast.AST], Callable[..., float]] = {
    ast.UAdd: operator.pos,
    ast.USub: operator.neg,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: _power,
}


def _evaluate(node: ast.expr, depth: int) -> float:
    if depth > MAX_DEPTH:
        raise ValueError(TOO_DEEP)
    value: float
    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            value = number
        case ast.UnaryOp(op, operand) if type(op) in OPERATIONS:
            value = OPERATIONS[type(op)](_evaluate(operand, depth + 1))
        case ast.BinOp(left, op, right) if type(op) in OPERATIONS:
            value = OPERATIONS[type(op)](_evaluate(left, depth + 1), _evaluate(right, depth + 1))
        case _:
            raise ValueError(NOT_ARITHMETIC)
    if abs(value) >= 10**MAX_DIGITS:
        raise ValueError(TOO_LARGE)
    return value
