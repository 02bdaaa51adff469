"""Exports, with paddle2onnx, a network that pads in every mode and layout. Each output is one pad of a Tanh.

Usage: python -m tests.models.export_paddle_pads OUT.onnx
"""

import sys
import tempfile

import paddle
import paddle2onnx
from paddle.static import InputSpec

MODES = ("constant", "reflect", "replicate", "circular")
OPSET = 19  # The first whose Pad can wrap around.


class Network(paddle.nn.Layer):
    def __init__(self) -> None:
        super().__init__()
        self.conv1d = paddle.nn.Conv1D(3, 5, 3)
        self.conv2d = paddle.nn.Conv2D(3, 5, 3)

    def forward(self, signal: paddle.Tensor, image: paddle.Tensor) -> list[paddle.Tensor]:
        signal, image = paddle.tanh(self.conv1d(signal)), paddle.tanh(self.conv2d(image))
        # All amounts differ, so that mixing up two sides or two axes shows.
        layouts = [(signal, [1, 2], "NCL"), (signal, [2, 1], "NLC")]
        layouts += [(image, [1, 2, 3, 0], "NCHW"), (image, [0, 3, 2, 1], "NHWC")]
        return [
            paddle.nn.functional.pad(x, amounts, mode=mode, value=0.5, data_format=layout)
            for x, amounts, layout in layouts
            for mode in MODES
        ]


def main(output: str) -> None:
    paddle.seed(0)
    inputs = [InputSpec([None, 3, None], name="signal"), InputSpec([None, 3, None, None], name="image")]
    with tempfile.TemporaryDirectory() as folder:
        paddle.jit.save(paddle.jit.to_static(Network(), input_spec=inputs, full_graph=True), f"{folder}/model")
        files = (f"{folder}/model.json", f"{folder}/model.pdiparams")
        paddle2onnx.export(*files, output, opset_version=OPSET, optimize_tool=None)


if __name__ == "__main__":
    main(sys.argv[1])
