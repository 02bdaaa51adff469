"""What a model hands from one run to the next, such as the keys and values of a conversation."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from graphopt._arrays import dtype_spelled
from graphopt._errors import InputError

if TYPE_CHECKING:
    from graphopt._session import InferenceSession, NodeArg
    from graphopt._session_options import RunOptions

# How exporters name a cache as an input, and as an output.
_PREFIXES = (("past_key_values", "present"), ("past_key_values", "present_key_values"), ("past", "present"))


class State(Mapping[str, Any]):
    """Keeps some outputs of each run, and feeds them to inputs of the next. `InferenceSession.new_state` makes one.

    It maps the name of each such input to its value. One thread at a time may use it.
    """

    def __init__(self, session: InferenceSession, links: Mapping[str, str] | None = None) -> None:
        self._session = session
        self._inputs = {port.name: port for port in session.get_inputs() + session.get_overridable_initializers()}
        self._required = {port.name for port in session.get_inputs()}
        self._outputs = [port.name for port in session.get_outputs()]
        self._links = dict(self._links_by_name() if links is None else links)
        if not self._links:
            raise InputError("no input is named past* with an output present*; give the links as {input: output}")
        for name, output in self._links.items():
            if name not in self._inputs:
                raise InputError(f"the model has no input {name!r}")
            if output not in self._outputs:
                raise InputError(f"the model has no output {output!r}")
        self._values: dict[str, Any] = {}

    def _links_by_name(self) -> Iterator[tuple[str, str]]:
        for name in self._inputs:
            spellings = (present + name.removeprefix(past) for past, present in _PREFIXES if name.startswith(past))
            yield from ((name, output) for output in spellings if output in self._outputs)

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """As the session's, but the feed may leave out what is kept, and None gives only the outputs that are not.

        An output that is empty leaves its state as it is, which is how merged decoders pass over the encoder's cache.
        So does a run that fails.
        """
        kept = list(self._links.values())
        wanted = list(output_names) if output_names else [name for name in self._outputs if name not in kept]
        feed = self._values | dict(input_feed)
        for name in self._links.keys() & self._required - feed.keys():
            feed[name] = self._first_value(self._inputs[name], input_feed)
        results = self._session.run(kept + wanted, feed, run_options)
        for name, result in zip(self._links, results, strict=False):
            is_empty = isinstance(result, np.ndarray) and result.size == 0
            self._values[name] = feed.get(name, result) if is_empty else result
        return results[len(kept) :]

    def _first_value(self, port: NodeArg, feed: Mapping[str, Any]) -> Any:
        """Zeros, with the sizes that the feed gives to dims of the same name on the same axis, and else with 0."""
        sizes = {
            (axis, dim): size
            for name in feed.keys() & self._inputs.keys()
            for axis, (dim, size) in enumerate(zip(self._inputs[name].shape, np.shape(feed[name]), strict=False))
        }
        shape = [dim if isinstance(dim, int) else sizes.get((axis, dim), 0) for axis, dim in enumerate(port.shape)]
        return np.zeros(shape, dtype_spelled(port.type))

    def reset(self) -> None:
        """Starts anew."""
        self._values = {}

    def copy(self) -> State:
        """One that goes on from the same point, on its own. The values are only copied once the two part ways."""
        twin = copy.copy(self)
        twin._values = dict(self._values)
        return twin

    def __setitem__(self, name: str, value: Any) -> None:
        if name not in self._links:
            raise KeyError(name)
        self._values[name] = value

    def __getitem__(self, name: str) -> Any:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)
