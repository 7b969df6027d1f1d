"""A matrix product in a fixed order. BLAS orders its sums by the size of the batch, and starts threads."""

import numpy as np

from nucleiflow.core.kernel import kernel


@kernel
def matrix_product(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`values`, (n, inputs), times `weights`, (inputs, outputs). Both are float32, or both float64."""
    sums = np.zeros((len(values), weights.shape[1]), values.dtype)
    for row in range(len(values)):
        for place in range(len(weights)):
            value = values[row, place]
            for output in range(weights.shape[1]):
                sums[row, output] += value * weights[place, output]
    return sums
