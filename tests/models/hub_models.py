"""A sentence encoder and a speech synthesizer, read straight from the cache of the Hugging Face client."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError

from tests.models import engines
from tests.models.case import Case, Feed, UnavailableError, at_sizes

MINILM = "Xenova/all-MiniLM-L6-v2"
VOICE = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")


def from_hub(repository: str, file: str, *, optional: bool = False) -> Callable[[Path], Path]:
    def obtain(_: Path) -> Path:
        try:
            # The path stays unresolved: following the cache's symbolic link is part of the test.
            return Path(hf_hub_download(repository, file))
        except EntryNotFoundError as error:
            if optional:
                raise UnavailableError(f"cannot download {file} of {repository}") from error
            raise

    return obtain


def converted_to_float16(folder: Path) -> Path:
    """Covers the kind of model where the published float16 file cannot be had."""
    model = folder / "model.onnx"
    engines.graph_opt(hf_hub_download(MINILM, "onnx/model.onnx"), "-o", model, "-O0", "--float16")
    return model


def tokens(random: np.random.Generator, batch: int, length: int) -> Feed:
    used = length - 3 * np.arange(batch)[:, None]
    return {
        "input_ids": random.integers(1000, 30000, (batch, length)),
        "attention_mask": (np.arange(length) < used).astype(np.int64),
        "token_type_ids": random.integers(0, 2, (batch, length)),
    }


def phonemes(random: np.random.Generator, length: int) -> Feed:
    noise, pace, duration_noise = 0.0, 1.0, 0.0  # Without noise the voice is repeatable.
    return {
        "input": random.integers(14, 120, (1, length)),
        "input_lengths": np.array([length], np.int64),
        "scales": np.array([noise, pace, duration_noise], np.float32),
    }


SENTENCES = at_sizes(tokens, (1, 16), (3, 37))
CASES = [
    Case("minilm", from_hub(MINILM, "onnx/model.onnx"), SENTENCES),
    # Activations are rounded to 8 bits in every layer, so a change in a last bit can move one by a whole step: ONNX
    # Runtime differs from itself by up to 3e-2 once its optimizer is on. In most short sentences no code moves, and
    # there the integer arithmetic must agree exactly.
    Case(
        "minilm_quantized",
        from_hub(MINILM, "onnx/model_quantized.onnx", optional=True),
        at_sizes(tokens, *((1, length) for length in range(2, 9)), (1, 16), (3, 37)),
        tolerance=4e-2,
        median_tolerance=1e-5,
    ),
    Case("minilm_float16", from_hub(MINILM, "onnx/model_fp16.onnx", optional=True), SENTENCES, tolerance=1e-2),
    Case("minilm_converted", converted_to_float16, SENTENCES, tolerance=1e-2),
    Case("piper", from_hub(*VOICE), at_sizes(phonemes, (11,), (30,))),
]
