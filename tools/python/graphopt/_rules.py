"""Rules and passes."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from graphopt import _native, _ops, _pattern
from graphopt._errors import InputError
from graphopt._native import Graph, Node, Value
from graphopt._ops import Refusal


@dataclass(frozen=True)
class Context:
    """The first argument of a condition: the last node that the pattern matched, and its graph."""

    root: Node
    graph: Graph


def _name_for(function: Callable[..., Any], name: str | None) -> str:
    name = getattr(function, "__name__", "").strip("_").replace("_", "-") if name is None else name
    # It becomes part of the names of dumps, and is given to flags.
    if not name.isascii() or not name.replace("-", "").replace("_", "").isalnum() or name.startswith("-"):
        raise InputError(f"give a name of letters, digits and hyphens with name=, not {name!r}")
    return name


class _Caller:
    """Calls a function with the matched values that it names, and the other attributes for its ** parameter."""

    def __init__(self, function: Callable[..., Any], known: set[str]) -> None:
        parameters = list(inspect.signature(function).parameters.values())[1:]
        named = [one for one in parameters if one.kind in (one.POSITIONAL_OR_KEYWORD, one.KEYWORD_ONLY)]
        for one in named:
            if one.name not in known and one.default is one.empty:
                raise InputError(f"the pattern has no {one.name}; it has {', '.join(sorted(known))}")
        self._function = function
        self._names = [one.name for one in named if one.name in known]
        self._takes_others = any(one.kind == one.VAR_KEYWORD for one in parameters)

    def __call__(self, first: Any, bound: dict[str, Any], others: dict[str, Any]) -> Any:
        named = {name: bound.get(name) for name in self._names}
        return self._function(first, **(others | named if self._takes_others else named))


@dataclass(frozen=True, eq=False)
class Variant:
    """A rule for one way through its pattern, as the module reads it."""

    name: str
    description: str
    trace: _pattern.Trace
    condition: _Caller | None
    replacement: _Caller

    def rewrite(self, graph: Graph, root: Node, bound: dict[str, Any]) -> list[Value | None] | str:
        for name, numbers in self.trace.literals.items():
            # The matcher has compared them in the constant's type, where 0.5 may be 0.
            if (constant := bound[name].constant).dtype.kind in "biu" and np.any(constant != numbers):
                return f"the constant {bound[name].name!r} is not {numbers}"
        bound |= {label: bound[name] for label, name in self.trace.labelled.items()}
        others: dict[str, Any] = {}
        for node in self.trace.nodes:
            if node.captures_other_attributes:
                matched = next(bound[name] for name in node.outputs if bound[name]).producer.attributes
                others = {k: v for k, v in matched.items() if k not in node.call.attributes and k not in node.variables}
        verdict = self.condition(Context(root, graph), bound, others) if self.condition else True
        if not verdict:
            return (isinstance(verdict, Refusal) and verdict.reason) or "the condition does not hold"
        return _ops.replacement(graph, lambda op: self.replacement(op, bound, others))


class RewriteRule:
    """Replaces the nodes that `pattern` spells with those that `replacement` builds. Pass it in `rules=`.

    pattern: `(op, x, ...)`, which returns the outputs of its last node. A parameter matches any value; with a default
        of None, an absent one too. One that is passed as an attribute captures that, and `**attributes` captures all
        that are not named. Any other attribute must have its default, unless `_allow_other_attributes=True`.
    replacement: `(op, ...)`, with any of those parameters and of the names given in `_outputs=[...]`. It returns
        values or arrays, or a Refusal.
    condition: `(context, ...)`, with the same choice of parameters. It returns a bool or a Refusal.
    name: for `skip`, `explain` and reports. By default that of `pattern`, with hyphens.
    """

    def __init__(
        self,
        pattern: Callable[..., Any],
        replacement: Callable[..., Any],
        condition: Callable[..., Any] | None = None,
        *,
        name: str | None = None,
    ) -> None:
        self.name = _name_for(pattern, name)
        traces = list(_pattern.trace(pattern))
        for trace in traces:
            _native.check_pattern(trace)
        nodes = [node for trace in traces for node in trace.nodes]
        known = {one for node in nodes for one in (*node.inputs, *node.variables.values()) if one.isidentifier()}
        known |= {label for trace in traces for label in trace.labelled}
        callers = _Caller(condition, known) if condition else None, _Caller(replacement, known)
        self._variants = [Variant(self.name, inspect.getdoc(pattern) or "", trace, *callers) for trace in traces]

    def __repr__(self) -> str:
        return f"<RewriteRule {self.name}>"


class Pass:
    """Makes a pass of `function(graph)`, which changes the graph with `graph.replace`. It also works as a decorator.

    It is called on the model's graph, and then on each body. Pass it in `extra_passes=` or in `passes=`.
    """

    def __init__(self, function: Callable[[Graph], object], *, name: str | None = None) -> None:
        self.function = function
        self.name = _name_for(function, name)
        self.description = inspect.getdoc(function) or ""

    def __repr__(self) -> str:
        return f"<Pass {self.name}>"
