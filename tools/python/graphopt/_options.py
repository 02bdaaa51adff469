"""The keywords of each function. Each is the command's flag of that name; docs/command-line.md describes them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

from graphopt._model import FilePath
from graphopt._rules import Pass, RewriteRule

Names: TypeAlias = str | Sequence[str] | None
# By the name of the input, or as the command spells them.
Shapes: TypeAlias = Mapping[str, Sequence[int | str | None]] | Names
# A number of bytes, or the likes of "4MB".
Size: TypeAlias = int | str | None


class Common(TypedDict, total=False):
    plugin: FilePath | Sequence[FilePath] | None
    trust_dim_names: bool
    max_nesting: int | None
    max_rank: int | None
    max_inlined_nodes: int | None
    max_memory: Size
    max_trips: int | None


class LoadOptions(Common, total=False):
    input_shape: Shapes
    inputs: Names
    outputs: Names
    drop_outputs: Names
    freeze_defaults: bool


class InspectOptions(LoadOptions, total=False):
    dot: FilePath | None


class RewriteOptions(InspectOptions, total=False):
    level: int | None
    passes: str | RewriteRule | Pass | Sequence[str | RewriteRule | Pass] | None
    skip: Names
    max_rewrites: int | None
    max_growth: Size
    rules: RewriteRule | FilePath | Sequence[RewriteRule | FilePath] | None
    extra_passes: Pass | Sequence[Pass] | None
    dump_dir: FilePath | None
    print_after: Names
    print_changed: bool
    time_passes: bool
    explain: Names


class InputOptions(TypedDict, total=False):
    # Arrays, or the paths of files.
    input: Mapping[str, Any] | None
    input_dir: FilePath | None
    test_input_shape: Shapes
    seed: int | None


class OptimizeOptions(RewriteOptions, InputOptions, total=False):
    verify: bool
    target: Literal["standard", "onnxruntime"] | None
    allow_ops: Names
    allow_rank: int | None
    int32: bool
    target_opset: int | str | None
    float16: bool
    keep_float32: Names
    float16_io: bool
    float32: bool
    external_data: bool
    report: FilePath | None


class DiffOptions(Common, InputOptions, total=False):
    text: bool
    no_run: bool


class CompileOptions(RewriteOptions, total=False):
    backend: str | None
    device: int | str | None
    threads: int | None
    no_fallback: bool


class SessionKeywords(CompileOptions, total=False):
    precision: str | None


class QuantizeOptions(RewriteOptions, total=False):
    data_dir: FilePath | None
    batch_size: int | None
    test_input_shape: Shapes
    max_error: float | None
    keep_float32: Names
    ranges: str | None
    percentile: float | None
    block_size: int | None
    target_opset: int | str | None
    external_data: bool
    threads: int | None
    report: FilePath | None


class BisectOptions(CompileOptions, InputOptions, total=False):
    output_dir: FilePath | None
    target_opset: int | str | None


class TrainOptions(CompileOptions, total=False):
    criterion: str | None
    prediction: str | None
    class_axis: int | None
    loss: str | None
    wrt: Names
    seed: int | None
    optimizer: str | None
    lr: float | None
    weight_decay: float | None
    momentum: float | None
    beta1: float | None
    beta2: float | None
    epsilon: float | None
    warmup: int | None
    schedule: str | None
    clip_norm: float | None
    accumulate: int | None
