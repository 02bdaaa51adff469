"""ONNX Runtime's options and providers, and what they mean here."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from graphopt import _native
from graphopt._errors import UnsupportedError, UsageError, warn

CPU = "CPUExecutionProvider"
_BACKENDS = {CPU: "onednn", "OpenCLExecutionProvider": "opencl", "ReferenceExecutionProvider": "reference"}

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]]


class GraphOptimizationLevel(enum.IntEnum):
    """The first makes no optional rewrite, and the others make all."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    """Nodes run one after another in both."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    """It has no effect."""

    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


@dataclass(slots=True)
class SessionOptions:
    """Settings of an InferenceSession, with ONNX Runtime's names."""

    intra_op_num_threads: int = 0
    """The threads of one run; 0 for one on each core."""
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    optimized_model_filepath: str = ""
    """Where to write the optimized model, as standard ONNX."""
    enable_profiling: bool = False
    """Whether to time each step, for `end_profiling`."""
    profile_file_prefix: str = "graphopt_profile_"

    # These tune ONNX Runtime's own logging, threads and memory. They are accepted, and have no effect.
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    inter_op_num_threads: int = 0
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True

    _entries: dict[str, str] = field(default_factory=dict, repr=False)
    _sizes: dict[str, int] = field(default_factory=dict, repr=False)

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Pins the input dims of this name."""
        self._sizes[name] = size

    def add_session_config_entry(self, key: str, value: str) -> None:
        """It is kept, and has no effect."""
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def register_custom_ops_library(self, path: str) -> None:
        raise UnsupportedError(f"{path} is for ONNX Runtime; add ops with a plug-in, through the session's plugin=")


class RunOptions:
    """Settings of one run. Only `terminate` has an effect."""

    def __init__(self) -> None:
        self._stop = _native.StopFlag()
        self._entries: dict[str, str] = {}
        self.log_severity_level = -1
        self.log_verbosity_level = 0
        self.logid = ""
        self.only_execute_path_to_fetches = False

    @property
    def terminate(self) -> bool:
        """Another thread may set it, to end the runs that have these options with an Error."""
        return self._stop.is_set

    @terminate.setter
    def terminate(self, is_set: bool) -> None:
        self._stop.is_set = bool(is_set)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entries[key]


def get_available_providers() -> list[str]:
    """One for each backend, with the default first. OpenCL's also needs a driver."""
    return list(_BACKENDS)


get_all_providers = get_available_providers


def get_device() -> str:
    """Where the default backend computes."""
    return "CPU"


def set_default_logger_severity(level: int) -> None:
    """It has no effect, since nothing is logged."""


def known_providers(
    providers: Providers | None, options: Sequence[Mapping[str, Any]] | None
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Those to try, in order, each with the keywords that choose it. As in ONNX Runtime, others give a warning."""
    providers = [providers] if isinstance(providers, str) else providers or []
    if options and len(options) != len(providers):
        raise UsageError("provider_options needs one entry for each provider")
    by_backend = {backend: name for name, backend in _BACKENDS.items()}
    has_any = False
    for position, provider in enumerate(providers):
        name, settings = (provider, options[position] if options else {}) if isinstance(provider, str) else provider
        name = by_backend.get(name, name)
        if name not in _BACKENDS:
            warn(f"there is no provider {name!r}, so the next is used; graph-opt has {', '.join(_BACKENDS)}")
            continue
        has_any = True
        device = settings.get("device", settings.get("device_id")) if _BACKENDS[name] == "opencl" else None
        yield name, {"backend": _BACKENDS[name], "device": device}
    if not has_any:
        yield CPU, {"backend": _BACKENDS[CPU]}
