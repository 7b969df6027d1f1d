"""A matrix product in a fixed order. BLAS orders its sums by the size of the batch, and starts threads."""

import numpy as np

from nucleiflow.core.kernel import kernel

_AT_ONCE = 4  # terms for each pass over a row's sums, which are still added one by one


@kernel
def matrix_product(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`values`, (n, inputs), times `weights`, (inputs, outputs). Both are float32, or both float64."""
    sums = np.zeros((len(values), weights.shape[1]), values.dtype)
    whole = len(weights) - len(weights) % _AT_ONCE
    for row in range(len(values)):
        for place in range(0, whole, _AT_ONCE):
            a, b, c, d = (
                values[row, place],
                values[row, place + 1],
                values[row, place + 2],
                values[row, place + 3],
            )
            for k in range(weights.shape[1]):
                total = sums[row, k] + a * weights[place, k] + b * weights[place + 1, k]
                sums[row, k] = total + c * weights[place + 2, k] + d * weights[place + 3, k]
        for place in range(whole, len(weights)):
            for k in range(weights.shape[1]):
                sums[row, k] += values[row, place] * weights[place, k]
    return sums
