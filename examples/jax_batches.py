"""Fits a line with JAX, which takes NumPy batches as they are."""

import tempfile
from pathlib import Path

import jax
import numpy as np

import rapidrec as rr


@jax.jit
def improve(weights: jax.Array, batch: dict[str, np.ndarray]) -> jax.Array:
    gradient = jax.grad(lambda w: ((batch["x"] @ w - batch["y"]) ** 2).mean())(weights)
    return weights - 0.1 * gradient


def main() -> None:
    x = np.random.default_rng(0).normal(size=(10_000, 3)).astype(np.float32)
    with tempfile.TemporaryDirectory() as folder:
        rr.write(Path(folder, "line.tfrecord"), {"x": x, "y": x @ np.float32([1, -2, 3])})
        weights = jax.numpy.zeros(3)
        # With "drop" every batch has one shape, so `improve` is compiled once.
        for batch in rr.Dataset(folder).batches(128, shuffle=True, remainder="drop"):
            weights = improve(weights, batch)
    print("weights:", *(f"{weight:.2f}" for weight in weights))


if __name__ == "__main__":
    main()
