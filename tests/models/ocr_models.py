"""PaddleOCR's detector, direction classifier and recognizer, as the rapidocr-onnxruntime package ships them."""

import subprocess
import sys
import zipfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from tests.models.case import Case, Feed, at_sizes

VERSION = "1.4.4"
LINE_HEIGHT = 48


def from_package(file: str) -> Callable[[Path], Path]:
    def obtain(folder: Path) -> Path:
        wheel = folder.parent / f"rapidocr_onnxruntime-{VERSION}-py3-none-any.whl"
        if not zipfile.is_zipfile(wheel):
            wheel.unlink(missing_ok=True)
            download = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--dest", str(wheel.parent)]
            subprocess.run([*download, f"rapidocr-onnxruntime=={VERSION}"], check=True)
        model = folder / "model.onnx"
        with zipfile.ZipFile(wheel) as archive:
            model.write_bytes(archive.read(f"rapidocr_onnxruntime/models/{file}"))
        return model

    return obtain


def pages(random: np.random.Generator, batch: int, height: int, width: int) -> Feed:
    """Lines of letters. On plain noise the detector's output is zero everywhere, which would hide errors."""
    images = []
    for _ in range(batch):
        image = Image.new("RGB", (width, height), "white")
        for top in range(0, height, LINE_HEIGHT):
            text = "".join(random.choice(list("abcdefghkmnprstuvwxyz0123456789 "), 20))
            ImageDraw.Draw(image).text((4, top + 6), text, fill="black", font_size=30)
        images.append(np.asarray(image).transpose(2, 0, 1) / 127.5 - 1)
    return {"x": np.array(images, np.float32)}


CASES = [
    Case("ocr_detection", from_package("ch_PP-OCRv4_det_infer.onnx"), at_sizes(pages, (1, 160, 224), (2, 96, 320))),
    Case(
        "ocr_classification",
        from_package("ch_ppocr_mobile_v2.0_cls_infer.onnx"),
        at_sizes(pages, (1, 48, 192), (4, 48, 100)),
    ),
    Case("ocr_recognition", from_package("ch_PP-OCRv4_rec_infer.onnx"), at_sizes(pages, (1, 48, 320), (3, 48, 136))),
]
