"""`op.Relu(x)`: the spelling of a node, which patterns and replacements share."""

from __future__ import annotations

import functools
import numbers
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphopt import _arrays
from graphopt._errors import InputError
from graphopt._native import Graph, RawAttribute, Value


@dataclass(frozen=True)
class Refusal:
    """What a condition or a replacement returns to leave the nodes alone. `explain` shows the reason."""

    reason: str

    def __bool__(self) -> bool:
        return False


@dataclass(frozen=True)
class Call:
    """An op with its attributes, as the module reads it."""

    op_type: str
    domain: str
    version: int | None
    attributes: dict[str, Any]
    line: int = 0


def _attribute(name: str, value: Any) -> Any:
    if isinstance(value, np.dtype | type):
        return _arrays.number_of(value)
    if isinstance(value, numbers.Integral | np.bool_):
        return int(value)
    if isinstance(value, numbers.Real):
        return float(value)
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    if isinstance(value, str | np.ndarray | RawAttribute):
        return value
    if isinstance(value, Sequence):
        items = [_attribute(name, item) for item in value]
        kinds = {type(item) for item in items}
        if kinds == {int, float}:
            return [float(item) for item in items]
        if len(kinds) <= 1 and kinds <= {int, float, str}:
            return items
    raise InputError(f"the attribute {name} cannot be {value!r}")


def make_call(op_type: str, domain: str, version: int | None, attributes: dict[str, Any], line: int = 0) -> Call:
    """An attribute that is None is absent."""
    for name in attributes:
        if name.startswith("_"):
            raise TypeError(f"op.{op_type} takes no {name}")
    given = {name: _attribute(name, value) for name, value in attributes.items() if value is not None}
    return Call(op_type, "" if domain == "ai.onnx" else domain, version, given, line)


def count_outputs(outputs: int | Sequence[str]) -> int:
    count = outputs if isinstance(outputs, int) else len(outputs)
    if count < 1 or isinstance(outputs, str):
        raise InputError(f"_outputs is a number of at least 1, or a list of names, not {outputs!r}")
    return count


class Builder:
    """Adds nodes to a graph: `op.Softmax(x, axis=-1)`.

    Ops are spelled as in opset 29, whichever the model has. An operand is a value, None if it is absent, an
    array, or numbers, which get the type that the op wants. Four keywords are no attributes:

    _domain: that of a custom op.
    _version: the opset or the version of the domain in which the node is spelled.
    _outputs: how many it has. For more than one, the call returns a list.
    _like: for a custom op, a value for each output whose element type and rank it has. An output that replaces
        another needs none.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if op_type.startswith("_"):
            raise AttributeError(op_type)
        return functools.partial(self._add, op_type)

    def _add(
        self,
        op_type: str,
        /,
        *operands: Any,
        _domain: str = "",
        _version: int | None = None,
        _outputs: int | Sequence[str] = 1,
        _like: Value | Sequence[Value] = (),
        **attributes: Any,
    ) -> Value | list[Value]:
        call = make_call(op_type, _domain, _version, attributes)
        like = [_like] if isinstance(_like, Value) else list(_like)
        results = self._graph._add_node(call, list(operands), count_outputs(_outputs), like)
        return results[0] if len(results) == 1 else results


def replacement(graph: Graph, build: Callable[[Builder], Any]) -> list[Value | None] | str:
    """The values that `build` gives, or the reason why it gives none."""
    answer = build(Builder(graph))
    if isinstance(answer, Refusal):
        return answer.reason or "the replacement refuses"
    if answer is None:
        return "the replacement returns None"
    values = list(answer) if isinstance(answer, list | tuple) else [answer]
    for value in values:
        if not isinstance(value, Value | np.ndarray | np.generic | None):
            raise TypeError(f"a replacement returns values or arrays, not {value!r}")
    return [one if isinstance(one, Value | None) else graph._add_constant(np.asarray(one)) for one in values]
