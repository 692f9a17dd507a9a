"""Bags of words as vectors of a fixed width, whose dot product says how alike two bags are."""

from collections import Counter
from collections.abc import Collection, Sequence
from itertools import chain
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


def embed(bags: Sequence[Collection[str]], width: int, unique: float = 1) -> Floats:
    """Return a unit vector a bag, in which a word counts for more the fewer bags have it (hashed tf-idf).

    A word's column and sign come from its hash alone, so vectors from different batches can be compared.
    `unique` scales the words that only one bag has.
    """
    frequency = Counter(chain.from_iterable(bags))
    index = {word: position for position, word in enumerate(frequency)}
    hashes = np.array([crc32(word.encode(errors="replace")) for word in frequency], dtype=np.int64)
    counts = np.array(list(frequency.values()))
    weights = np.log(1 + len(bags) / counts) * np.where(counts > 1, 1, unique) * np.where(hashes >> 31, 1, -1)
    used = np.fromiter(map(index.__getitem__, chain.from_iterable(bags)), dtype=np.int64)
    rows = np.repeat(np.arange(len(bags)), [len(bag) for bag in bags])
    cells = np.bincount(rows * width + hashes[used] % width, weights[used], len(bags) * width)
    return unit(cells.astype(np.float32).reshape(len(bags), width))


def narrowed(vectors: Floats, width: int) -> Floats:
    """Return what `embed` would have given for a smaller width that divides the present one."""
    return unit(vectors.reshape(len(vectors), -1, width).sum(axis=1))


def unit(vectors: Floats) -> Floats:
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    scaled: Floats = vectors / np.maximum(lengths, np.float32(1e-6))[:, None]
    return scaled


def nearest(vectors: Floats, rows: list[int], most: int) -> list[list[tuple[int, float]]]:
    """Return for each of these rows the others that are most like it, each with its similarity."""
    similarity = vectors[rows] @ vectors.T
    similarity[np.arange(len(rows)), rows] = -1
    most = min(most, len(vectors))
    best = np.argpartition(similarity, -most, axis=1)[:, -most:]
    pairs = zip(best.tolist(), np.take_along_axis(similarity, best, axis=1).tolist(), strict=True)
    return [list(zip(*pair, strict=True)) for pair in pairs]
