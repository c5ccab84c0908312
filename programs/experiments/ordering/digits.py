"""Any digit images, as the paper's centred 19x17 bitmaps."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

import cm_sim as cm
from trainer.data import Dataset, Table, from_arrays, load, read
from trainer.ordering import image_shape, thresholded

FRAME = (19, 17)
CLASSES = 10
TEST_SHARE = 500 / 6000
FEWEST = 24
FILLS = 0.75  # of the frame's height: smaller digits are enlarged


def load_digits(
    source: str, target: str | None, labels: str | None, shape: str | None, most: int, seed: int
) -> Dataset:
    """At most `most` of the images, chosen at random and split 11 to 1 as in the paper."""
    found = read(source, labels=labels)
    target = _label_column(found.table) if target is None and found.table.targets is None else target
    raw = load(found, target=target, holdout=0, scale="none", task="classification")
    classes, pixels = raw.encoding.classes or [], raw.train.inputs.shape[1]
    if len(classes) > CLASSES or len(raw.train) < FEWEST:
        raise cm.MachineError(
            f"{source} has {len(raw.train)} rows of {len(classes)} classes; give at least {FEWEST} digits, "
            "and name the column of labels with --target"
        )
    side = math.isqrt(pixels)
    usual = FRAME if pixels == math.prod(FRAME) else (side, side) if side * side == pixels else None
    sides = image_shape(shape or raw.image_shape or usual, raw)
    chosen = raw.train.take(np.random.default_rng(seed).permutation(len(raw.train))[:most])
    bitmaps, done = centred_bitmaps(chosen.inputs[:].reshape(-1, *sides))
    names = np.array(classes)[chosen.labels]
    dataset = from_arrays(bitmaps, names, scale="none", task="classification")
    training, testing = np.split(np.arange(len(chosen)), [len(chosen) - round(len(chosen) * TEST_SHARE)])
    about = found.about or (f"labels in column {target}" if target is not None else "labelled images")
    description = (
        f"Data: {raw.name} ({about}), not the paper's own digits. {len(training):,} training and "
        f"{len(testing):,} test images of {sides[0]}x{sides[1]} pixels were drawn at random from its "
        f"{len(raw.train):,}, {', '.join(done)} and centred in {FRAME[0]}x{FRAME[1]}."
    )
    train, test = dataset.train.take(training), dataset.train.take(testing)
    return replace(dataset, name=raw.name, train=train, test=test, description=description)


def _label_column(table: Table) -> str | None:
    """The first column, if it holds more of the ten labels than the last does. Digit files use both."""
    first, last = (len(table.labels(column)[0]) for column in (0, len(table.names) - 1))
    return "0" if first <= CLASSES and not first <= last <= CLASSES and not table.untargeted else None


def centred_bitmaps(images: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The images as bitmaps on the paper's frame, and what was done to them.

    All are resized alike, and only if the largest digit does not fit the frame or fills too little of it.
    """
    from scipy import ndimage

    def inked(greys: np.ndarray) -> np.ndarray:
        return thresholded(greys.reshape(len(greys), -1)).reshape(greys.shape)

    greys, done = images.astype(np.float64), []
    if inked(greys).mean() > 0.5:
        greys = -greys
        done.append("read as dark ink on a light ground")
    extent = np.max([_cropped(bitmap).shape for bitmap in inked(greys)], axis=0)
    if not extent.all():
        raise cm.MachineError("the images are blank; check --target and --shape")
    large = (extent > FRAME).any()
    if large or (extent < np.multiply(FILLS, FRAME)).all():
        factors = np.divide(FRAME, extent)
        greys = np.array(
            [ndimage.zoom(each, factors, order=1, mode="nearest", grid_mode=True) for each in greys]
        )
        done.append("reduced" if large else "enlarged")
    bitmaps = np.zeros((len(images), *FRAME), bool)
    for bitmap, ink in zip(bitmaps, inked(greys), strict=True):
        digit = _cropped(ink)[: FRAME[0], : FRAME[1]]  # resizing may round a digit up by a pixel
        top, left = np.subtract(FRAME, digit.shape) // 2
        bitmap[top : top + digit.shape[0], left : left + digit.shape[1]] = digit
    return bitmaps, [*done, "thresholded at the middle grey"]


def _cropped(bitmap: np.ndarray) -> np.ndarray:
    rows, columns = np.nonzero(bitmap)
    return (
        bitmap[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
        if len(rows)
        else bitmap[:0, :0]
    )
