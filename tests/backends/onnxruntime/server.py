"""Runs models on ONNX Runtime, with its optimizer off, for the program at the other end of the standard input.

Every number is an int64. A text is its length and its bytes. A list of tensors is their count, and for each its
element type, its rank, its sizes and its elements as a text. A request is a model as a text, the number of runs, and
for each run the inputs. The answer is, for each run, a text that says why it failed, or an empty one and the outputs.
"""

import socket
import struct

import numpy as np
import onnx
import onnxruntime as ort

STREAM = socket.socket(fileno=0).makefile("rwb")


def read_number():
    data = STREAM.read(8)
    if not data:
        raise SystemExit
    return struct.unpack("q", data)[0]


def read_tensor():
    dtype = onnx.helper.tensor_dtype_to_np_dtype(read_number())
    sizes = [read_number() for _ in range(read_number())]
    return np.frombuffer(STREAM.read(read_number()), dtype).reshape(sizes)


def numbers(*values):
    return struct.pack(f"{len(values)}q", *values)


def text(data):
    return numbers(len(data)) + data


def tensor(array):
    return numbers(onnx.helper.np_dtype_to_tensor_dtype(array.dtype), array.ndim, *array.shape) + text(array.tobytes())


def answers(model, runs):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    names = [value.name for value in onnx.load_from_string(model).graph.input]
    session = None
    for inputs in runs:
        try:
            session = session or ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
            outputs = session.run(None, dict(zip(names, inputs, strict=False)))
            yield text(b"") + numbers(len(outputs)) + b"".join(map(tensor, outputs))
        except Exception as error:
            yield text(f"{type(error).__name__}: {error}".encode())


def main():
    ort.set_default_logger_severity(4)
    STREAM.write(text(ort.__version__.encode()))
    while True:
        STREAM.flush()
        model = STREAM.read(read_number())
        runs = [[read_tensor() for _ in range(read_number())] for _ in range(read_number())]
        STREAM.write(b"".join(answers(model, runs)))


if __name__ == "__main__":
    main()
