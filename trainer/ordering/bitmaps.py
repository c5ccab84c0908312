"""The shift-tolerant Hamming distance, on bitmaps packed into words."""

from __future__ import annotations

from typing import Any

import numpy as np

import cm_sim as cm
from trainer.data.rows import Matrix, chunks
from trainer.ordering.metrics import Subspace, pattern_axes

REACH = 2  # the largest shift each way, in pixels
BIT = cm.Axis("bit", 64, serial=True)
SHIFT = cm.Axis("shift", (2 * REACH + 1) ** 2, serial=True)
WORD = np.dtype(np.uint64)


def thresholded(greys: Matrix) -> np.ndarray:
    """Ink wherever a value is above the middle of the range of all values."""
    if greys.dtype == bool:
        return greys[:]
    parts = list(chunks(*greys.shape))
    low, high = min(greys[part].min() for part in parts), max(greys[part].max() for part in parts)
    # A little above the middle, so that rounding does not decide for a grey that lies on it.
    middle = low + (0.5 + 1e-9) * (float(high) - float(low))
    return np.concatenate([greys[part] > middle for part in parts])


def shifted_hamming(bitmaps: Any) -> Subspace:
    """The least, over shifts x and y in -2..2, of the Hamming distance after the shift plus |x| + |y|.

    `bitmaps` holds 0 and 1, as patterns x height x width. Ink that is shifted off the frame still counts.
    """
    bitmaps = np.asarray(bitmaps)
    if bitmaps.ndim != 3 or 0 in bitmaps.shape[1:]:
        raise cm.MachineError(f"bitmaps have shape {bitmaps.shape}; give patterns x height x width")
    if bitmaps.dtype != bool and not np.isin(bitmaps, (0, 1)).all():
        raise cm.MachineError("bitmaps hold values other than 0 and 1; threshold them, as in `images > 0.5`")
    rows, height, width = bitmaps.shape
    (pattern, other), word = pattern_axes(rows), cm.Axis("word", -(-height * width // BIT.size), serial=True)
    padded = np.zeros((rows, word.size * BIT.size), bool)
    padded[:, : height * width] = bitmaps.reshape(rows, -1)
    with cm.phase("distances"):
        # With the word axis first, the host loads one word of many patterns at once.
        near = _packed(cm.field(padded.reshape(rows, -1, BIT.size).swapaxes(0, 1), word, pattern, BIT))
        far = _shifted(cm.rename(near, pattern, other), word, height, width)
    result = np.min_scalar_type(max(height * width, 256))  # no distance exceeds the unshifted one
    return Subspace(pattern, other, _least_difference, near, far, (word, result.name))


@cm.program
def _packed(bits: cm.Field) -> cm.Field:
    return cm.reduce(bits.astype(WORD) << cm.address(BIT).astype(WORD), BIT, "or")


@cm.program
def _shifted(words: cm.Field, word: cm.Axis, height: int, width: int) -> tuple[cm.Field, cm.Field]:
    """Each bitmap under each shift, cut to the frame, and what that shift adds to the distance.

    Ink that leaves the frame meets none in the unshifted bitmap, so it is counted here and needs no margin.
    """
    down, right = cm.address(SHIFT) // (2 * REACH + 1) - REACH, cm.address(SHIFT) % (2 * REACH + 1) - REACH
    pixel = cm.address(word) * BIT.size + cm.address(BIT)
    row, column = down + pixel // width, right + pixel % width
    inside = (row >= 0) & (row < height) & (column >= 0) & (column < width) & (pixel < height * width)

    # Pixel p comes from pixel p + offset, so each word comes from two neighbouring ones.
    offset = down * width + right
    first, bits = offset // BIT.size + cm.address(word), (offset % BIT.size).astype(WORD)
    low, high = (
        cm.get(words, word, cm.minimum(cm.maximum(at, 0), word.size - 1)) for at in (first, first + 1)
    )
    moved = ((low >> bits) | (high << 1 << (BIT.size - 1 - bits))) & _packed(inside)
    lost = cm.reduce(cm.popcount(words), word) - cm.reduce(cm.popcount(moved), word)
    return moved, lost + (abs(down) + abs(right)).astype(WORD)


def _least_difference(near: cm.Field, far: tuple[cm.Field, cm.Field], word: cm.Axis, result: str) -> cm.Field:
    moved, penalty = far
    return cm.reduce(cm.reduce(cm.popcount(moved ^ near), word) + penalty, SHIFT, "min").astype(result)
