"""Real inputs for the published models, from the photographs and the prose that come with Python's packages."""

from pydoc_data.topics import topics

import numpy as np
from sklearn.datasets import load_sample_images
from transformers import AutoTokenizer

from models.published.workloads import Array, Feed

BATCH = 4


def photographs(batches: int, random: np.random.Generator) -> list[Feed]:
    """Crops of scikit-learn's two, of any size and place, normalized as for ImageNet."""
    pictures = load_sample_images().images

    def crop() -> Array:
        picture, side = pictures[random.integers(len(pictures))], random.integers(150, 420)
        rows, columns = (random.integers(size - side) + np.arange(224) * side // 224 for size in picture.shape[:2])
        pixels = picture[rows][:, columns[:: random.choice([1, -1])]] / 255
        return np.array(((pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]).transpose(2, 0, 1), np.float32)

    return [{"image": np.stack([crop() for _ in range(BATCH)])} for _ in range(batches)]


def passages(repository: str, length: int, batches: int, random: np.random.Generator) -> list[Array]:
    """Batches of tokens. Each row is the start of another paragraph of Python's manual."""
    tokenizer = AutoTokenizer.from_pretrained(repository)
    paragraphs = sorted({" ".join(part.split()) for text in topics.values() for part in text.split("\n\n")})
    rows = [row for row in tokenizer(paragraphs, truncation=True, max_length=length).input_ids if len(row) == length]
    return list(random.choice(np.array(rows), (batches, BATCH), replace=False))
