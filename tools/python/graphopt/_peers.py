"""Stand-ins for the functions of onnxsim and onnxslim. The command knows their flags, so this only passes them on."""

from __future__ import annotations

import copy
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphopt._commands import diff, inspect, run
from graphopt._errors import InternalError, warn
from graphopt._model import FilePath, Model, ModelLike
from graphopt._request import Request, check_keywords

if TYPE_CHECKING:
    import onnx

# onnxsim's way to say that there is no limit.
_NO_THRESHOLD = "1.5GB"
_MOST_ROUNDS = 50
# Keywords of onnxsim that have no meaning here, with their defaults.
_IDLE = {
    "check_rtol": 1e-4,
    "check_atol": 1e-5,
    "input_fill": "random",
    "providers": None,
    "import_custom_schemas": True,
    "gemm_fusion_backend": "ort_cpu",
    "profile": None,
    "ort_profile": None,
    "merge_ort_profile": False,
    "certify": None,
    "range_opt": False,
    "check_hazards": False,
    "check_gradients": False,
    "gradient_precision": "fp32",
}
_SLIM_FLAGS = (
    *("model_check", "model_check_inputs", "input_shapes", "inputs", "outputs", "no_shape_infer", "dtype"),
    *("skip_optimizations", "skip_fusion_patterns", "size_threshold", "save_as_external_data", "verbose"),
)


def _rule_file(pairs: Sequence[Any], folder: str) -> Path:
    """Pairs of FunctionProtos are what a rule file holds, but for the names."""
    import onnx

    texts: list[str] = []
    for number, pair in enumerate(pairs):
        pattern, replacement = map(copy.deepcopy, pair)
        pattern.name, replacement.name = f"function_rule_{number}", "replacement"
        texts += map(onnx.printer.to_text, (pattern, replacement))
    path = Path(folder, "functions.rules")
    path.write_text("\n".join(texts), encoding="utf-8")
    return path


def _rewrite_in_turns(model: Model, rewriter: Callable[[onnx.ModelProto], Any], options: dict[str, Any]) -> Model:
    for _ in range(_MOST_ROUNDS):
        before, proto = model.to_bytes(), model.to_proto()
        answer = rewriter(proto)
        if answer is False:
            return model
        model = run(Request("optimize", proto if answer is None else answer).add(**options))[0]
        if model.to_bytes() == before:
            return model
    raise InternalError(f"custom_rewriter still changes the model after {_MOST_ROUNDS} rounds")


def simplify(
    model: ModelLike,
    check_n: int = 0,
    perform_optimization: bool = True,
    skip_fuse_bn: bool = False,
    overwrite_input_shapes: Mapping[Any, Sequence[int]] | None = None,
    test_input_shapes: Mapping[Any, Sequence[int]] | None = None,
    skipped_optimizers: Sequence[str] | None = None,
    skip_constant_folding: bool = False,
    skip_shape_inference: bool = False,
    input_data: Mapping[str, Any] | None = None,
    dynamic_input_shape: bool = False,
    custom_lib: str | None = None,
    include_subgraph: bool = False,
    unused_output: Sequence[str] | None = None,
    tensor_size_threshold: str = _NO_THRESHOLD,
    mutable_initializer: bool = False,
    *,
    initializers_as_constants: bool = True,
    inline_functions: bool = False,
    input_shapes: Mapping[Any, Sequence[int]] | None = None,
    target_opset_version: int | str | None = None,
    extra_optimizers: Sequence[str] | None = None,
    custom_rewriter: Callable[[onnx.ModelProto], Any] | None = None,
    function_rewrite_rules: Sequence[Any] | None = None,
    output_path: FilePath | None = None,
    external_data_threshold: str = "100MB",
    **idle: Any,
) -> tuple[onnx.ModelProto, bool]:
    """onnxsim's `simplify`: returns the new ModelProto, and whether it passed the check, if `check_n` asks for one.

    As there, inputs that have a default become constants, unless `mutable_initializer`. Subgraphs are always optimized,
    and functions always inlined. An argument that has no meaning here gives a warning.
    """
    check_keywords("simplify", idle, _IDLE)
    for name, value in idle.items():
        if value != _IDLE[name]:
            warn(f"{name} has no effect here")
    # onnxsim's old way to keep a model dynamic: the shapes are then only for the check.
    if input_shapes and dynamic_input_shape:
        test_input_shapes = test_input_shapes or input_shapes
    elif input_shapes:
        overwrite_input_shapes = input_shapes
    interface = {
        "input_shape": overwrite_input_shapes,
        "drop_outputs": unused_output,
        "freeze_defaults": not mutable_initializer,
    }
    original = run(Request("optimize", model).add(level=0, custom_lib=custom_lib, **interface))[0]

    with tempfile.TemporaryDirectory() as folder:
        rewrites = {
            "skip_optimization": skipped_optimizers if perform_optimization else True,
            "skip_fuse_bn": bool(skip_fuse_bn),
            "skip_constant_folding": bool(skip_constant_folding),
            "initializers_as_non_constants": not initializers_as_constants,
            "max_growth": None if tensor_size_threshold == _NO_THRESHOLD else tensor_size_threshold,
            "rules": _rule_file(function_rewrite_rules, folder) if function_rewrite_rules else None,
        }
        once = {"skip_shape_inference": bool(skip_shape_inference), "enable_optimization": extra_optimizers}
        simple = run(Request("optimize", original).add(target_opset=target_opset_version, **rewrites, **once))[0]
        if custom_rewriter:
            simple = _rewrite_in_turns(simple, custom_rewriter, rewrites)

    mismatch = check_n > 0 and diff(original, simple, input=input_data, test_input_shape=test_input_shapes).mismatch
    if mismatch:
        warn(mismatch)
    elif output_path is not None:
        run(
            Request("optimize", simple).add(
                level=0, output=output_path, external_data_threshold=external_data_threshold
            )
        )
    return simple.to_proto(), not mismatch


def slim(
    model: ModelLike | list[ModelLike], output_model: FilePath | None = None, **options: Any
) -> onnx.ModelProto | None:
    """onnxslim's `slim`: returns the new ModelProto; or None if it writes `output_model`, or fails `model_check`.

    As there, inputs that have a default become constants, and a list of models is only inspected. An argument that has
    no meaning here gives a warning.
    """
    for name, value in options.items():
        if value and name not in _SLIM_FLAGS and not (name == "inspect" and isinstance(model, list)):
            warn(f"{name} has no effect here")
    if isinstance(model, list):
        for one in model:
            print(os.fsdecode(one) if isinstance(one, str | os.PathLike) else "", inspect(one), sep="\n", end="\n\n")
        return None
    flags = {name: options.get(name) or None for name in _SLIM_FLAGS}
    slimmed, report = run(Request("optimize", model).add(output=output_model or None, freeze_defaults=True, **flags))
    if report.mismatch:
        warn(report.mismatch)
        return None
    if output_model:
        print(report)
        return None
    return slimmed.to_proto()
