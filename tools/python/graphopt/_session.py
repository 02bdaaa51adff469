"""Runs models behind ONNX Runtime's interface."""

from __future__ import annotations

import datetime
import json
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphopt import _native
from graphopt._binding import IOBinding, OrtValue
from graphopt._commands import load, run
from graphopt._errors import MissingError, UnavailableError, warn
from graphopt._model import ModelLike
from graphopt._options import RewriteOptions, SessionKeywords
from graphopt._request import Request, check_keywords
from graphopt._session_options import CPU, Providers, RunOptions, SessionOptions, known_providers
from graphopt._state import State

if TYPE_CHECKING:
    from typing_extensions import Unpack

# A profile takes no further steps once it has this many.
_MOST_STEPS = 1_000_000


@dataclass(frozen=True)
class NodeArg:
    """An input or an output, as the model declares it."""

    name: str
    type: str
    """Such as "tensor(float)" or "seq(tensor(int64))"."""
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """What a model's file says about it."""

    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _node_arg(name: str, spelling: str, shape: _native.Shape) -> NodeArg:
    return NodeArg(name, spelling, list(shape or ()))


class InferenceSession:
    """A compiled model. Threads and forked processes may share it.

    providers: the backends to try, in order: "CPUExecutionProvider", which is the default, "OpenCLExecutionProvider"
        and "ReferenceExecutionProvider". OpenCL's takes the option "device_id".
    options: the flags of `graph-opt run`, such as `rules`, `skip`, `precision` and `dump_dir`.
    """

    def __init__(
        self,
        model: ModelLike | None = None,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        *,
        path_or_bytes: ModelLike | None = None,
        disabled_optimizers: object = None,
        **options: Unpack[SessionKeywords],
    ) -> None:
        check_keywords("InferenceSession", options, SessionKeywords.__annotations__)
        model = path_or_bytes if model is None else model
        if model is None:
            raise TypeError("InferenceSession() needs a model")
        if disabled_optimizers:
            warn("disabled_optimizers has no effect here; leave rewrites out with skip=")
        self._model = model
        self._model_path = os.fsdecode(model) if isinstance(model, str | os.PathLike) else None
        self._sess_options = settings = sess_options or SessionOptions()
        self._options: dict[str, Any] = {
            "threads": settings.intra_op_num_threads if settings.intra_op_num_threads > 0 else None,
            "level": 0 if int(settings.graph_optimization_level) == 0 else None,
            "input_shape": self._pinned_shapes(getattr(settings, "_sizes", {})),
            **options,
        }
        self._steps: list[_native.Step] | None = [] if settings.enable_profiling else None
        self._start_ns = time.time_ns(), time.monotonic_ns()
        self.set_providers(providers, provider_options)
        if settings.optimized_model_filepath:
            rewrites = {name: one for name, one in self._options.items() if name in RewriteOptions.__annotations__}
            run(Request("optimize", model).add(output=settings.optimized_model_filepath, **rewrites))

    def _pinned_shapes(self, sizes: Mapping[str, int]) -> dict[str, list[int | str | None]] | None:
        if not sizes:
            return None
        shapes = {value.name: value.shape or () for value in load(self._model).graph.inputs}
        return {
            name: [sizes.get(dim, dim) if isinstance(dim, str) else dim for dim in shape]
            for name, shape in shapes.items()
            if not sizes.keys().isdisjoint(shape)
        }

    def set_providers(
        self, providers: Providers | None = None, provider_options: Sequence[Mapping[str, Any]] | None = None
    ) -> None:
        """Compiles the model for the first of these that has its device."""
        choices = list(known_providers(providers, provider_options))
        for choice in choices:
            name, keywords = choice
            try:
                self._native = _native.Session(Request("run", self._model).add(**(keywords | self._options)))
            except (MissingError, UnavailableError) as error:
                if choice is choices[-1] or name == CPU:
                    raise
                warn(f"{name} cannot be used, so the next is: {error}")
            else:
                self._providers = list(dict.fromkeys([name, CPU]))
                return

    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """The outputs of these names, or all for None. Each is a new array, or a list of them for a sequence.

        An input that is contiguous is not copied, so no other thread may write to it during the call. A decoder's cache
        that is handed back shares its memory with the next one, and both are read-only while that lasts.
        """
        steps = self._steps if self._steps is None or len(self._steps) < _MOST_STEPS else None
        feed = input_feed if type(input_feed) is dict else dict(input_feed)
        return self._native.run(output_names, feed, run_options._stop if run_options else None, steps)

    def new_state(self, links: Mapping[str, str] | None = None) -> State:
        """What keeps outputs from one run as inputs of the next, such as the cache of one conversation.

        links: the output for each such input. By default `past_key_values.*` and `past*` get `present*`.
        """
        return State(self, links)

    def run_async(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on a new thread, and then calls `callback(outputs, user_data, error)`. The error may be empty."""
        feed = dict(input_feed)

        def work() -> None:
            try:
                outputs, failure = self.run(output_names, feed, run_options), ""
            except Exception as error:
                outputs, failure = [], str(error)
            callback(outputs, user_data, failure)

        threading.Thread(target=work).start()

    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [OrtValue(output) for output in self.run(output_names, input_dict_ort_values, run_options)]

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        iobinding._run(self, run_options)

    def get_inputs(self) -> list[NodeArg]:
        """Those that have no default."""
        return [_node_arg(*port[:3]) for port in self._native.inputs() if not port[3]]

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have a default."""
        return [_node_arg(*port[:3]) for port in self._native.inputs() if port[3]]

    def get_outputs(self) -> list[NodeArg]:
        return [_node_arg(*port) for port in self._native.outputs()]

    def get_modelmeta(self) -> ModelMetadata:
        return ModelMetadata(**self._native.metadata())

    def get_providers(self) -> list[str]:
        """The one in use is the first."""
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: {} for name in self._providers}

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def disable_fallback(self) -> None:
        """It has no effect: a run that fails is never repeated on another provider."""

    enable_fallback = disable_fallback

    def get_profiling_start_time_ns(self) -> int:
        return self._start_ns[0]

    def end_profiling(self) -> str:
        """Writes the steps so far for Perfetto, as ONNX Runtime does, and returns the file's name.

        Without `enable_profiling` it returns an empty one.
        """
        if self._steps is None:
            return ""
        events = [
            {
                "cat": "Node",
                "name": f"{node}_kernel_time",
                "ph": "X",
                "ts": (start - self._start_ns[1]) / 1000,
                "dur": duration / 1000,
                "pid": os.getpid(),
                "tid": 0,
                "args": {"op_name": op, "provider": self._providers[0], "kernel": kernel, "fallback": fallback},
            }
            for op, node, kernel, fallback, start, duration in list(self._steps)
        ]
        path = f"{self._sess_options.profile_file_prefix}_{datetime.datetime.now():%Y-%m-%d_%H-%M-%S_%f}.json"
        Path(path).write_text(json.dumps(events))
        self._steps = None
        return path
