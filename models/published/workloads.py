"""What people do with published models: streams of calls whose shapes keep changing.

A workload opens its files through `load`, calls them, and yields the results that are to be compared.
Tokens are drawn, not chosen, so that a near tie cannot send two engines different ways.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]
Feed = dict[str, Array]
Call = Callable[[Feed], Feed]  # Ignores the entries that the model has no input for.
Load = Callable[[str], Call]


def empty_cache(layers: int, heads: int, parts: tuple[str, ...] = ("",)) -> Feed:
    names = (f"past_key_values.{n}.{part}{kind}" for n in range(layers) for part in parts for kind in ("key", "value"))
    return {name: np.zeros((1, heads, 0, 64), np.float32) for name in names}


def next_cache(outputs: Feed, part: str = "") -> Feed:
    presents = (name for name in outputs if name.startswith("present.") and part in name)
    return {name.replace("present", "past_key_values"): outputs[name] for name in presents}


def chat(layers: int, heads: int, load: Load, random: np.random.Generator) -> Iterator[Array]:
    """Prompts of three lengths, each followed by one token at a time."""
    model = load("model.onnx")
    for prompt, tokens in ((3, 0), (21, 30), (140, 30)):
        cache, past = empty_cache(layers, heads), 0
        for length in [prompt] + [1] * tokens:
            feed = {
                "input_ids": random.integers(300, 5000, (1, length)),
                "attention_mask": np.ones((1, past + length), np.int64),
                "position_ids": np.arange(past, past + length)[None],
            }
            outputs = model(feed | cache)
            cache, past = next_cache(outputs), past + length
            yield outputs["logits"][:, -1]


def decode(model: Call, layers: int, heads: int, context: Feed, random: np.random.Generator) -> Iterator[Array]:
    """A merged decoder, whose first call takes the other branch of its If and fills the encoder's cache."""
    cache = empty_cache(layers, heads, ("decoder.", "encoder."))
    for step in range(int(random.integers(25, 45))):
        feed = {"input_ids": random.integers(300, 5000, (1, 1)), "use_cache_branch": np.array([step > 0])}
        outputs = model(feed | context | cache)
        cache |= next_cache(outputs, "decoder" if step else "")
        yield outputs["logits"]


def transcribe(load: Load, random: np.random.Generator) -> Iterator[Array]:
    encoder, decoder = load("encoder_model.onnx"), load("decoder_model_merged.onnx")
    for _ in range(3):
        sound = random.uniform(-1, 1, (1, 80, 3000)).astype(np.float32)
        states = encoder({"input_features": sound})["last_hidden_state"]
        yield from decode(decoder, 4, 6, {"encoder_hidden_states": states}, random)


def embed(load: Load, random: np.random.Generator) -> Iterator[Array]:
    """Queries, and small batches of passages that are padded to their longest."""
    model = load("model.onnx")
    for _ in range(80):
        batch, length = (1, random.integers(4, 40)) if random.random() < 0.7 else random.integers((2, 20), (9, 160))
        mask = (np.arange(length) < length - 2 * np.arange(batch)[:, None]).astype(np.int64)
        feed = {
            "input_ids": random.integers(1000, 30000, mask.shape),
            "attention_mask": mask,
            "token_type_ids": 0 * mask,
        }
        yield model(feed)["last_hidden_state"]


def speak(load: Load, random: np.random.Generator) -> Iterator[Array]:
    """The length of the sound depends on the values. Without noise the voice is repeatable."""
    model = load("model.onnx")
    for length in random.integers(15, 90, 10):
        feed = {"input": random.integers(14, 120, (1, length)), "input_lengths": np.array([length])}
        yield model(feed | {"scales": np.array([0, 1, 0], np.float32)})["output"]


def read_lines(load: Load, random: np.random.Generator) -> Iterator[Array]:
    """Lines of text, scaled to one height."""
    model = load("ch_PP-OCRv4_rec_infer.onnx")
    for batch, width in random.integers((1, 100), (4, 700), (30, 2)):
        yield from model({"x": random.uniform(-1, 1, (batch, 3, 48, width)).astype(np.float32)}).values()


def classify(load: Load, random: np.random.Generator) -> Iterator[Array]:
    model = load("model.onnx")
    for _ in range(60):
        yield from model({"image": random.standard_normal((1, 3, 224, 224), np.float32)}).values()


WORKLOADS: dict[str, Callable[[Load, np.random.Generator], Iterator[Array]]] = {
    "smollm2": partial(chat, 30, 3),
    "whisper": transcribe,
    "minilm": embed,
    "piper": speak,
    "ocr": read_lines,
    "smollm2_int4": partial(chat, 30, 3),
    "minilm_int8": embed,
    "resnet18_int8": classify,
}
QUANTIZED = [name for name in WORKLOADS if "_int" in name]
