"""Sparse linear predictors whose taps MDL selects: after Hukkanen, Astola & Tabus (2014)."""

import math

import numpy as np

from nucleiflow.core.kernel import kernel

WEIGHT_ONE = 256  # weights are integers, in 256ths
MAX_WEIGHT = 32767

# Causal neighbours as (dy, dx), nearest first.
NEIGHBOURS = np.array(
    [
        *[(0, -1), (-1, 0), (-1, -1), (-1, 1)],
        *[(0, -2), (-2, 0), (-1, -2), (-1, 2), (-2, -1), (-2, 1), (-2, -2), (-2, 2)],
        *[(0, -3), (-3, 0), (-1, -3), (-1, 3), (-3, -1), (-3, 1)],
    ]
)


def gram_matrices(samples: np.ndarray, groups: np.ndarray, group_count: int) -> np.ndarray:
    """The cross-products of each group's rows. Sums of small integers are exact in any BLAS.

    Args:
        samples: (n, columns) small integers.
        groups: The group of each row, from 0.
        group_count: How many there are, empty ones included.

    Returns:
        float64 (group_count, columns, columns).
    """
    grams = np.zeros((group_count, samples.shape[1], samples.shape[1]))
    order = np.argsort(groups, kind="stable")
    ends = np.cumsum(np.bincount(groups, minlength=group_count))
    for gram, members in zip(grams, np.split(order, ends[:-1]), strict=True):
        if len(members):
            rows = samples[members].astype(np.float64)
            gram[:] = rows.T @ rows
    return grams


@kernel
def select_taps(gram: np.ndarray, target: int, tap_bits: float, weights: np.ndarray) -> tuple[float, float]:
    """Fits a sparse predictor of one column from those before it.

    Taps are added greedily by orthogonal least squares, and the number that codes shortest is kept.

    Args:
        gram: float64 (columns, columns), of samples whose first column is constant at 1.
        target: The column to predict.
        tap_bits: What it costs to send one more weight.
        weights: int16, at least (target,), and all zero. It gets the weights, in 256ths.

    Returns:
        The length of the code in bits, and the sum of squared errors.
    """
    count = gram[0, 0]
    basis = np.zeros((target, target + 1))  # rows of the Cholesky factor, in the order chosen
    chosen = np.zeros(target, np.int64)
    energy, overlap = np.zeros(target + 1), np.zeros(target + 1)  # what the chosen taps leave unexplained
    for tap in range(target + 1):
        energy[tap], overlap[tap] = gram[tap, tap], gram[target, tap]

    best_bits, best_size, best_error, model_bits = math.inf, 0, 0.0, 0.0
    for size in range(target + 1):
        error = max(energy[target], 0.0)
        bits = count / 2 * math.log2(error / max(count, 1.0) + 1 / 12) + model_bits
        if bits < best_bits:
            best_bits, best_size, best_error = bits, size, error
        pick, gain = -1, 0.0
        for tap in range(target):
            if energy[tap] > 0.01 and overlap[tap] ** 2 > gain * energy[tap]:
                pick, gain = tap, overlap[tap] ** 2 / energy[tap]
        if pick < 0 or size > best_size + 3:
            break
        chosen[size], norm = pick, math.sqrt(energy[pick])
        for tap in range(target + 1):
            basis[size, tap] = gram[pick, tap] / norm
        for earlier in range(size):
            share = basis[earlier, pick] / norm
            for tap in range(target + 1):
                basis[size, tap] -= share * basis[earlier, tap]
        for tap in range(target + 1):
            energy[tap] -= basis[size, tap] ** 2
            overlap[tap] -= basis[size, tap] * basis[size, target]
        model_bits += tap_bits + math.log2((target - size) / (size + 1))

    for row in range(best_size - 1, -1, -1):
        rest = basis[row, target] * WEIGHT_ONE
        for later in range(row + 1, best_size):
            rest -= basis[row, chosen[later]] * weights[chosen[later]]
        weights[chosen[row]] = round(min(max(rest / basis[row, chosen[row]], -MAX_WEIGHT), MAX_WEIGHT))
    return best_bits, best_error
