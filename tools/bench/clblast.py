"""Times CLBlast's SGEMM on graph-opt's own OpenCL driver, and prints the median and the device as JSON.

A run does what one of `graph-opt bench` does: it uploads the inputs, multiplies, and reads the result back.
"""

import argparse
import ctypes
import json
import os
import re
import statistics
import subprocess
import sys
from ctypes import byref, c_float, c_int, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tools.bench.peer import elapsed_ms

# From cl.h and clblast_c.h.
DEVICE_TYPE_GPU, DEVICE_TYPE_ALL, DEVICE_NAME, MEM_READ_WRITE = 4, 0xFFFFFFFF, 0x102B, 1
ROW_MAJOR, NOT_TRANSPOSED = 101, 111
MOST_HANDLES = 64


def check(code: int) -> None:
    if code != 0:
        raise SystemExit(f"bench: OpenCL or CLBlast failed with code {code}")


def loader_of(program: str) -> ctypes.CDLL:
    """The loader decides which drivers are found. Once this one is in the process, CLBlast uses it too."""
    libraries = subprocess.run(["ldd", program], check=True, capture_output=True, text=True).stdout
    if not (found := re.search(r"libOpenCL\S* => (/\S+)", libraries)):
        raise SystemExit(f"bench: {program} was built without OpenCL")
    return ctypes.CDLL(found[1], ctypes.RTLD_GLOBAL)


class Device:
    """The first GPU, or else the first device, as graph-opt chooses by default."""

    def __init__(self, cl: ctypes.CDLL) -> None:
        self.cl = cl
        platforms = self.handles(cl.clGetPlatformIDs)
        kinds = (DEVICE_TYPE_GPU, DEVICE_TYPE_ALL)
        devices = [d for kind in kinds for p in platforms for d in self.handles(cl.clGetDeviceIDs, p, c_uint64(kind))]
        if not devices:
            raise SystemExit("bench: there is no OpenCL device")
        self.id = devices[0]
        self.context = self.create(cl.clCreateContext, None, 1, byref(self.id), None, None)
        self.queue = self.create(cl.clCreateCommandQueue, self.context, self.id, c_uint64(0))

    @staticmethod
    def handles(function: Any, *arguments: object) -> list[c_void_p]:
        found, count = (c_void_p * MOST_HANDLES)(), c_uint(0)
        code = function(*arguments, MOST_HANDLES, found, byref(count))
        return [c_void_p(handle) for handle in found[: count.value]] if code == 0 else []

    @staticmethod
    def create(function: Any, *arguments: object) -> c_void_p:
        function.restype = c_void_p
        code = c_int(0)
        handle = c_void_p(function(*arguments, byref(code)))
        check(code.value)
        return handle

    def name(self) -> str:
        text = ctypes.create_string_buffer(1024)
        check(self.cl.clGetDeviceInfo(self.id, DEVICE_NAME, c_size_t(len(text)), text, None))
        return text.value.decode()

    def allocate(self, size: int) -> c_void_p:
        return self.create(self.cl.clCreateBuffer, self.context, c_uint64(MEM_READ_WRITE), c_size_t(size), None)

    def transfer(self, function: Any, buffer: c_void_p, array: NDArray[np.float32], *, wait: bool) -> None:
        span = c_size_t(0), c_size_t(array.nbytes), c_void_p(array.ctypes.data)
        check(function(self.queue, buffer, int(wait), *span, 0, None, None))


def median_ms(device: Device, rows: int, depth: int, columns: int, runs: int, *, constant_weights: bool) -> float:
    blast = ctypes.CDLL(str(Path(sys.prefix, "lib", "libclblast.so")))
    random = np.random.default_rng(0)
    x, w = (random.standard_normal(shape, np.float32) for shape in ((rows, depth), (depth, columns)))
    y = np.zeros((rows, columns), np.float32)
    buffers = [device.allocate(array.nbytes) for array in (x, w, y)]
    shape = ROW_MAJOR, NOT_TRANSPOSED, NOT_TRANSPOSED, *map(c_size_t, (rows, columns, depth))
    a, b, c = ((c_size_t(0), c_size_t(array.shape[1])) for array in (x, w, y))
    size = c_size_t(0)
    check(blast.CLBlastSGemmTempBufferSize(*shape, *a, *b, *c, byref(device.queue), byref(size)))
    temporary = device.allocate(max(1, size.value))
    factors = c_float(1), buffers[0], *a, buffers[1], *b, c_float(0), buffers[2], *c
    for buffer, array in zip(buffers, (x, w, y), strict=True):
        device.transfer(device.cl.clEnqueueWriteBuffer, buffer, array, wait=True)

    def run() -> None:
        device.transfer(device.cl.clEnqueueWriteBuffer, buffers[0], x, wait=False)
        if not constant_weights:
            device.transfer(device.cl.clEnqueueWriteBuffer, buffers[1], w, wait=False)
        check(blast.CLBlastSgemmWithTempBuffer(*shape, *factors, byref(device.queue), None, temporary))
        device.transfer(device.cl.clEnqueueReadBuffer, buffers[2], y, wait=True)

    run()
    np.testing.assert_allclose(y, x @ w, atol=1e-2)
    return statistics.median(elapsed_ms(run) for _ in range(runs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for size in ("rows", "depth", "columns", "runs"):
        parser.add_argument(size, type=int)
    parser.add_argument("--constant-weights", action="store_true", help="upload them once, not on each run")
    options = parser.parse_args()
    device = Device(loader_of(os.environ["GRAPH_OPT"]))
    sizes = options.rows, options.depth, options.columns, options.runs
    median = median_ms(device, *sizes, constant_weights=options.constant_weights)
    print(json.dumps({"median_ms": median, "device": device.name()}))


if __name__ == "__main__":
    main()
