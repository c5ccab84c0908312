"""Training with FANN's shared library, through ctypes."""

from __future__ import annotations

import ctypes
import weakref
from ctypes import c_float, c_uint, c_void_p
from ctypes.util import find_library
from itertools import pairwise
from typing import Any

import numpy as np

from benchmarks.jobs import Job
from benchmarks.rows import Unavailable
from benchmarks.timing import Stepped

INCREMENTAL, BATCH, SIGMOID, LINEAR_ERROR = 0, 1, 3, 0  # from fann_data.h
Filler = ctypes.CFUNCTYPE(None, c_uint, c_uint, c_uint, c_void_p, c_void_p)


def _library(dtype: str) -> Any:
    name = find_library("floatfann" if dtype == "float32" else "doublefann")
    if name is None:
        raise Unavailable("not installed")
    fann = ctypes.CDLL(name)
    for maker in (fann.fann_create_standard_array, fann.fann_create_train_from_callback, fann.fann_copy):
        maker.restype = c_void_p
    return fann


def with_fann(job: Job) -> Stepped:
    """For logistic units and squared error. At its default steepness, FANN's sigmoid is the logistic."""
    fann, (inputs, targets) = _library(job.dtype), job.arrays
    links = np.zeros(job.start.shape[1], [("from", "u4"), ("to", "u4"), ("weight", job.dtype)])
    pointer = c_void_p(links.ctypes.data)
    # FANN lists each unit's weights together, and then its bias. `order` holds our numbers for them.
    order, first = np.zeros(len(links), int), 0
    for below, above in pairwise(job.widths):
        numbers = first + np.arange((below + 1) * above)
        order[numbers], first = numbers.reshape(-1, above).T.ravel(), numbers[-1] + 1

    def fill(row: int, _: int, __: int, *places: int) -> None:
        for place, values in zip(places, (inputs[row], targets[row]), strict=True):
            ctypes.memmove(place, values.ctypes.data, values.nbytes)

    def network(weights: np.ndarray) -> c_void_p:
        made = c_void_p(
            fann.fann_create_standard_array(len(job.widths), (c_uint * len(job.widths))(*job.widths))
        )
        fann.fann_set_activation_function_hidden(made, SIGMOID)
        fann.fann_set_activation_function_output(made, SIGMOID)
        fann.fann_get_connection_array(made, pointer)
        links["weight"] = weights[order]
        fann.fann_set_weight_array(made, pointer, len(links))
        return made

    data = c_void_p(
        fann.fann_create_train_from_callback(job.rows, job.widths[0], job.widths[-1], Filler(fill))
    )
    networks = [network(weights) for weights in job.start]

    def run(epochs: int) -> list[Any]:
        trained = np.empty_like(job.start)
        for weights, start in zip(trained, networks, strict=True):
            copy = c_void_p(fann.fann_copy(start))
            # A copy does not keep the training algorithm.
            fann.fann_set_train_error_function(copy, LINEAR_ERROR)
            fann.fann_set_training_algorithm(copy, INCREMENTAL if job.batch == 1 else BATCH)
            fann.fann_set_learning_rate(copy, c_float(job.rate * job.batch))  # it follows the mean gradient
            fann.fann_train_on_data(copy, data, epochs, 0, c_float(-1))
            fann.fann_get_connection_array(copy, pointer)
            weights[order] = links["weight"]
            fann.fann_destroy(copy)
        return [trained]

    weakref.finalize(run, fann.fann_destroy_train, data)
    for each in networks:
        weakref.finalize(run, fann.fann_destroy, each)
    return run
