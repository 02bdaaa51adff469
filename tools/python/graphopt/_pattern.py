"""Calls a pattern's function on placeholders, and notes the nodes that it spells."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphopt._errors import InputError
from graphopt._ops import Call, count_outputs, make_call

# The key by which `**attributes` of the pattern's signature arrives at the node that it is passed to.
_REST = "**"


class _AnyValue:
    def __repr__(self) -> str:
        return "ANY_VALUE"


ANY_VALUE: Any = _AnyValue()
"""In a pattern: any operand, or any value of one attribute."""


class OrValue:
    """In a pattern: the first of these operands that leads to a rewrite."""

    def __init__(self, alternatives: Sequence[Any]) -> None:
        if not alternatives:
            raise InputError("OrValue needs an alternative")
        self.alternatives = list(alternatives)


@dataclass(frozen=True)
class Placeholder:
    """A parameter of the pattern, or a result of one of its nodes."""

    tracer: Tracer
    name: str

    __array_ufunc__ = None

    def _binary(self, op_type: str, other: Any) -> Any:
        return self.tracer._add(op_type, self, other)

    def _reflected(self, op_type: str, other: Any) -> Any:
        return self.tracer._add(op_type, other, self)

    __add__, __radd__ = functools.partialmethod(_binary, "Add"), functools.partialmethod(_reflected, "Add")
    __sub__, __rsub__ = functools.partialmethod(_binary, "Sub"), functools.partialmethod(_reflected, "Sub")
    __mul__, __rmul__ = functools.partialmethod(_binary, "Mul"), functools.partialmethod(_reflected, "Mul")
    __truediv__, __rtruediv__ = functools.partialmethod(_binary, "Div"), functools.partialmethod(_reflected, "Div")
    __pow__, __rpow__ = functools.partialmethod(_binary, "Pow"), functools.partialmethod(_reflected, "Pow")
    __matmul__ = functools.partialmethod(_binary, "MatMul")

    def __neg__(self) -> Any:
        return self.tracer._add("Neg", self)

    def __bool__(self) -> bool:
        raise TypeError("a pattern cannot look at what it matches; do that in the rule's condition")


@dataclass(frozen=True)
class PatternNode:
    call: Call
    inputs: list[str]
    outputs: list[str]
    # For each attribute that is captured, the name of its variable.
    variables: dict[str, str] = field(default_factory=dict)
    allows_other_attributes: bool = False
    captures_other_attributes: bool = False


@dataclass(frozen=True)
class Trace:
    """One way through a pattern's alternatives."""

    inputs: list[str]
    optional_inputs: list[str]
    nodes: list[PatternNode]
    outputs: list[str]
    # The numbers that the pattern spells, by the name of the constant that they match.
    literals: dict[str, Any]
    # The results that `_outputs` has labelled, by that label.
    labelled: dict[str, str]


def _line_of_caller() -> int:
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__") in (__name__, "functools"):
        frame = frame.f_back
    return frame.f_lineno


class Tracer:
    """The `op` of a pattern. `choices` picks among the alternatives of each OrValue, in the order that they are met."""

    def __init__(self, choices: Sequence[int]) -> None:
        self._choices = choices
        self._picked: dict[OrValue, int] = {}
        self._nodes: list[PatternNode] = []
        self._literals: dict[str, Any] = {}
        self._labels: dict[str, str] = {}
        self._count = 0

    def __getattr__(self, op_type: str) -> Callable[..., Any]:
        if op_type.startswith("_"):
            raise AttributeError(op_type)
        return functools.partial(self._add, op_type)

    def _new_name(self) -> str:
        self._count += 1
        return f"%{self._count}"

    def _pick(self, value: Any) -> Any:
        while isinstance(value, OrValue):
            met = len(self._picked)
            choice = self._picked.setdefault(value, self._choices[met] if met < len(self._choices) else 0)
            value = value.alternatives[choice]
        return value

    def _operand(self, operand: Any, line: int) -> str:
        operand = self._pick(operand)
        if operand is None:
            return ""
        if operand is ANY_VALUE:
            return self._new_name()
        if isinstance(operand, Placeholder):
            return operand.name
        # As in a rule file, CastLike makes it match in any element type.
        constant, converted = self._new_name(), self._new_name()
        self._literals[converted] = numbers = np.asarray(operand)
        self._nodes.append(PatternNode(make_call("Constant", "", None, {"value": numbers}, line), [], [constant]))
        self._nodes.append(PatternNode(make_call("CastLike", "", None, {}, line), [constant, constant], [converted]))
        return converted

    def _add(
        self,
        op_type: str,
        /,
        *operands: Any,
        _domain: str = "",
        _version: int | None = None,
        _outputs: int | Sequence[str] = 1,
        _allow_other_attributes: bool = False,
        **attributes: Any,
    ) -> Placeholder | list[Placeholder]:
        line = _line_of_caller()
        inputs = [self._operand(operand, line) for operand in operands]
        count = count_outputs(_outputs)
        outputs = [self._new_name() for _ in range(count)]
        self._labels.update(zip(outputs, [] if isinstance(_outputs, int) else _outputs, strict=False))
        captures = attributes.pop(_REST, False)
        variables = {name: value.name for name, value in attributes.items() if isinstance(value, Placeholder)}
        variables |= {name: self._new_name() for name, value in attributes.items() if value is ANY_VALUE}
        fixed = {name: value for name, value in attributes.items() if name not in variables}
        call = make_call(op_type, _domain, _version, fixed, line)
        self._nodes.append(PatternNode(call, inputs, outputs, variables, _allow_other_attributes or captures, captures))
        results = [Placeholder(self, name) for name in outputs]
        return results[0] if count == 1 else results

    def _trace(self, function: Callable[..., Any]) -> Trace:
        parameters = list(inspect.signature(function).parameters.values())[1:]
        named = [one for one in parameters if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
        rest = {_REST: True} if any(one.kind == one.VAR_KEYWORD for one in parameters) else {}
        answer = self._pick(function(self, **{one.name: Placeholder(self, one.name) for one in named}, **rest))
        results = answer if isinstance(answer, list | tuple) else [answer]
        if not results or not all(isinstance(result, Placeholder) for result in results):
            raise InputError(f"a pattern returns the outputs of its last node, not {answer!r}")

        # The nodes of the alternatives that were not picked lead nowhere. They may have the labels of those that were.
        outputs = [result.name for result in results]
        read, nodes = set(outputs), list[PatternNode]()
        for node in reversed(self._nodes):
            if not self._picked or read.intersection(node.outputs):
                read.update(node.inputs)
                nodes.insert(0, node)
        if sum(node.captures_other_attributes for node in nodes) > 1:
            raise InputError("a pattern passes its ** parameter to one node; capture the attributes of others by name")
        inputs = sorted(read - {""} - {name for node in nodes for name in node.outputs})
        if both := read.intersection(name for node in nodes for name in node.variables.values()):
            raise InputError(f"the pattern uses {min(both)} both as an operand and as an attribute")
        optional = [one.name for one in named if one.default is None and one.name in inputs]
        literals = {name: numbers for name, numbers in self._literals.items() if name in read}
        labels = [(self._labels[name], name) for node in nodes for name in node.outputs if name in self._labels]
        if len({label for label, _ in labels} - {one.name for one in named}) < len(labels):
            raise InputError("each label in _outputs must differ from the others, and from the pattern's parameters")
        return Trace(inputs, optional, nodes, outputs, literals, dict(labels))


def trace(function: Callable[..., Any], choices: tuple[int, ...] = ()) -> Iterator[Trace]:
    """Each way through the pattern that starts with `choices`, those with earlier alternatives first."""
    tracer = Tracer(choices)
    found = tracer._trace(function)
    if len(tracer._picked) == len(choices):
        yield found
        return
    for choice in range(len(list(tracer._picked)[len(choices)].alternatives)):
        yield from trace(function, (*choices, choice))
