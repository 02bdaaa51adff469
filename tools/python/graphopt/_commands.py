"""The commands of graph-opt as functions."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from graphopt import _native
from graphopt._errors import OutputsDifferError, UsageError
from graphopt._model import FilePath, Model, ModelLike
from graphopt._options import BisectOptions, DiffOptions, InspectOptions, LoadOptions, OptimizeOptions, QuantizeOptions
from graphopt._report import Report
from graphopt._request import Request, check_keywords, is_proto

if TYPE_CHECKING:
    from typing import TypeVar

    import onnx
    from typing_extensions import Unpack

    InMemory = TypeVar("InMemory", onnx.ModelProto, bytes, Model)


def run(request: Request) -> tuple[Model, Report]:
    model, mismatch, data, text, page = _native.run_command(request)
    return Model._of(model), Report(json.loads(data), text.strip("\n"), mismatch, page)


@overload
def optimize(
    model: FilePath,
    output: FilePath | None = None,
    *,
    return_report: Literal[False] = False,
    **options: Unpack[OptimizeOptions],
) -> Model: ...
@overload
def optimize(
    model: InMemory,
    output: FilePath | None = None,
    *,
    return_report: Literal[False] = False,
    **options: Unpack[OptimizeOptions],
) -> InMemory: ...
@overload
def optimize(
    model: FilePath, output: FilePath | None = None, *, return_report: Literal[True], **options: Unpack[OptimizeOptions]
) -> tuple[Model, Report]: ...
@overload
def optimize(
    model: InMemory, output: FilePath | None = None, *, return_report: Literal[True], **options: Unpack[OptimizeOptions]
) -> tuple[InMemory, Report]: ...
def optimize(model: ModelLike, output: FilePath | None = None, *, return_report: bool = False, **options: Any) -> Any:
    """Simplifies a model, and writes it to `output` if that is given.

    For a ModelProto it returns one, for bytes bytes, and else a Model. With `return_report`, it returns that and a
    Report of what changed. The options are the command's flags, with underscores for hyphens:

    >>> optimize("model.onnx", "small.onnx", input_shape={"image": [1, 3, 512, 512]}, target_opset=23, verify=True)

    `rules` also takes RewriteRule objects, `extra_passes` adds Pass objects after the default ones, and `input` takes
    arrays. If `verify` finds that outputs differ, nothing is written, and it raises OutputsDifferError.
    """
    check_keywords("optimize", options, OptimizeOptions.__annotations__)
    optimized, report = run(Request("optimize", model, records=return_report).add(output=output, **options))
    if report.mismatch:
        error = OutputsDifferError(report.mismatch)
        error.report = report
        raise error
    result = _like(model, optimized)
    return (result, report) if return_report else result


def _like(given: ModelLike, result: Model) -> object:
    if is_proto(given):
        return result.to_proto()
    return result.to_bytes() if isinstance(given, bytes | bytearray | memoryview) else result


def _batches(data: Any) -> list[dict[str, Any]]:
    if isinstance(data, Mapping):
        data = [data]
    batches = list(iter(data.get_next, None) if hasattr(data, "get_next") else data)
    if not batches:
        raise UsageError("data holds no batch")
    for number, batch in enumerate(batches):
        if not isinstance(batch, Mapping):
            raise UsageError(f"batch {number} must be a dict of arrays by input name, not {type(batch).__name__}")
    return [{name: np.asarray(array) for name, array in batch.items()} for batch in batches]


def quantize(
    model: ModelLike,
    output: FilePath | None = None,
    *,
    mode: Literal["static", "dynamic", "int4"],
    data: Any = None,
    return_report: bool = False,
    **options: Unpack[QuantizeOptions],
) -> Any:
    """Optimizes a model and quantizes it, and writes it to `output` if that is given. It returns what `optimize` does.

    `data` gives typical inputs, which "static" and `max_error` need: dicts of arrays by input name, from any iterable
    or from one of ONNX Runtime's calibration readers. The report has the size, the error and each layer's part in it.

    >>> quantize("resnet.onnx", "small.onnx", mode="static", data=({"image": batch} for batch in images))
    """
    check_keywords("quantize", options, QuantizeOptions.__annotations__)
    request = Request("quantize", model, records=return_report).add(output=output, mode=mode, **options)
    if data is not None:
        request.batches = _batches(data)
    quantized, report = run(request)
    result = _like(model, quantized)
    return (result, report) if return_report else result


def load(model: ModelLike, **options: Unpack[LoadOptions]) -> Model:
    """Reads a model without optimizing it. A file's weights are read when they are needed."""
    check_keywords("load", options, LoadOptions.__annotations__)
    return run(Request("optimize", model).add(level=0, **options))[0]


def inspect(model: ModelLike, **options: Unpack[InspectOptions]) -> Report:
    """The interface, the ops, the parameters, the FLOPs and the largest tensors of a model."""
    check_keywords("inspect", options, InspectOptions.__annotations__)
    return run(Request("inspect", model).add(**options))[1]


def diff(a: ModelLike, b: ModelLike, **options: Unpack[DiffOptions]) -> Report:
    """Compares the structure and the outputs of two models. If the outputs differ, the report's `mismatch` says how."""
    check_keywords("diff", options, DiffOptions.__annotations__)
    return run(Request("diff", a, b).add(**options))[1]


def bisect(model: ModelLike, **options: Unpack[BisectOptions]) -> Report:
    """Finds the rewrite that changes the outputs; or, given a `backend`, the node that it gets wrong.

    If `report["found"]`, the report names the rule, the pass and the node. `output_dir` gets a reproducer.
    """
    check_keywords("bisect", options, BisectOptions.__annotations__)
    return run(Request("bisect", model).add(no_reproducer=options.get("output_dir") is None, **options))[1]
