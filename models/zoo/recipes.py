"""Which models the zoo holds and how each is exported. Needs no library, so the benchmark can read it too."""

from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Literal

TOLERANCE_FILE = "data.json"  # Written last, so it also marks a complete export.


class Exporter(Enum):
    SCRIPT = "torchscript"  # The defaults, which fold BatchNorm into Conv.
    SCRIPT_RAW = "torchscript-raw"  # do_constant_folding=False
    DYNAMO_RAW = "dynamo-raw"  # optimize=False


@dataclass(frozen=True)
class Recipe:
    group: Literal["open", "flagship"]
    exporter: Exporter
    opset: int


# A model is built by the function of its name in open_models.py or flagship_models.py.
RECIPES = {
    "resnet50": Recipe("open", Exporter.SCRIPT_RAW, 13),
    "mobilenet_v2": Recipe("open", Exporter.SCRIPT, 11),
    "efficientnet_b0": Recipe("open", Exporter.DYNAMO_RAW, 18),
    "shufflenet_v2_x1_0": Recipe("open", Exporter.SCRIPT, 11),
    "convnext_tiny": Recipe("open", Exporter.SCRIPT, 13),
    "vit": Recipe("open", Exporter.DYNAMO_RAW, 20),
    "swin_t": Recipe("open", Exporter.SCRIPT, 17),
    "bert": Recipe("open", Exporter.SCRIPT, 13),
    "gpt2": Recipe("open", Exporter.SCRIPT, 17),
    "llama": Recipe("open", Exporter.DYNAMO_RAW, 18),
    "lraspp_mobilenet_v3_large": Recipe("open", Exporter.SCRIPT, 13),
    "lstm_tagger": Recipe("open", Exporter.SCRIPT, 17),
    "matting": Recipe("flagship", Exporter.SCRIPT_RAW, 13),
    "dlrm": Recipe("flagship", Exporter.SCRIPT, 13),
    "small_mlp": Recipe("flagship", Exporter.SCRIPT, 13),
}


def case_folder(zoo: Path, name: str) -> Path:
    return zoo / RECIPES[name].group / name
