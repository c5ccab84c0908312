"""Training in JAX: one jitted call for the whole run, with `scan` over patterns and `vmap` over trials."""

from __future__ import annotations

from functools import partial
from typing import Any

from benchmarks.jobs import Job
from benchmarks.peers.rules import first_memory, updated
from benchmarks.timing import Stepped, library

jax = library("jax")
jnp = jax.numpy
ACTIVATIONS = {"logistic": jax.nn.sigmoid, "tanh": jnp.tanh, "relu": jax.nn.relu, "linear": lambda x: x}


def error(job: Job, parts: list[Any], inputs: Any, targets: Any) -> Any:
    sums = inputs @ parts[0] + parts[1]
    for weights, biases in zip(parts[2::2], parts[3::2], strict=True):
        sums = ACTIVATIONS[job.activation](sums) @ weights + biases
    if job.loss == "squared":
        return 0.5 * jnp.sum((ACTIVATIONS[job.output](sums) - targets) ** 2)
    return -jnp.sum(targets * jax.nn.log_softmax(sums))


def with_jax(job: Job, in_turn: bool = False) -> Stepped:
    """Several trials run side by side, or else `in_turn`."""

    def update(state: Any, batch: Any) -> tuple[Any, None]:
        parts, memory = state
        return updated(job, jnp, parts, jax.grad(partial(error, job))(parts, *batch), memory), None

    def epoch(state: Any, data: Any) -> Any:
        return update(state, data)[0] if job.batch == job.rows else jax.lax.scan(update, state, data)[0]

    @jax.jit
    def train(parts: Any, data: Any, epochs: int) -> Any:
        def one(parts: Any) -> Any:
            state = parts, first_memory(job, jnp, parts)
            return jax.lax.fori_loop(0, epochs, lambda _, state: epoch(state, data), state)[0]

        if job.trials == 1:
            return one(parts)
        return jax.lax.map(one, parts) if in_turn else jax.vmap(one)(parts)

    data = [x.reshape(-1, job.batch, x.shape[1]) if 1 < job.batch < job.rows else x for x in job.arrays]
    loaded = jax.device_put((job.parts(), data))
    return lambda epochs: jax.block_until_ready(train(*loaded, epochs))


with_jax_in_turn = partial(with_jax, in_turn=True)
