"""Trains as the command does, and saves what each Relu gave in each step. It runs in the Python of the build."""

import json
import sys
from pathlib import Path

import numpy as np
import onnx

import graphopt


def main(folder: Path, steps: int, options: dict) -> None:
    model = onnx.load(folder / "model.onnx")
    relus = [node.output[0] for node in model.graph.node if node.op_type == "Relu"]
    trainer = graphopt.Trainer(folder / "model.onnx", watch=relus, **options)
    batches = [
        [onnx.numpy_helper.to_array(onnx.load_tensor(path)) for path in sorted(data_set.glob("input_*.pb"))]
        for data_set in sorted(folder.glob("test_data_set_*"))
    ]
    for step in range(steps):
        trainer.step(batches[step % len(batches)])
        np.savez(folder / f"relus_{step}.npz", *trainer.watched.values())
    print(json.dumps(trainer.report()["losses"]))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), json.loads(sys.argv[3]))
