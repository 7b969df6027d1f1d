"""The learner: logistic regression, blended with builtin, and calibrated on left-out folds.

A few slides teach their own stain along with the types, which builtin's vote offsets. On the public sets,
boosted trees and a hidden layer did worse with few marks, and no better with many.
"""

import warnings
from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult, minimize
from scipy.special import log_softmax, logsumexp, softmax
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from nucleiflow.cell_types.model import Layer
from nucleiflow.segmentation import TypeHead
from nucleiflow.training.cell_types.folds import Folds

FREEDOMS = (0.02, 0.3, 5.0)  # scikit-learn's C. Each is tried only if the one before it was a gain.
GAIN = 0.9  # A freer fit must cut the left-out loss to this share.
BLEND = 0.5  # The usual weight of builtin's scores, beside the regression's,
BLEND_GROUPS = 1  # which is held to as firmly as this many slides would.
MAX_FITTED = 4000  # nuclei of one type; more would only cost time


class Lessons(NamedTuple):
    """What a model is fitted to."""

    inputs: np.ndarray  # (nuclei, the columns and then any appearance)
    targets: np.ndarray
    column_count: int
    head: TypeHead | None
    counterparts: np.ndarray  # bool (the head's types, ours)


def fit(lessons: Lessons, folds: Folds) -> tuple[Layer, np.ndarray]:
    """The layer for all `lessons`; and each nucleus's chances when its one of the `folds` was left out."""
    inputs = np.c_[lessons.inputs, np.ones(len(lessons.inputs))]
    own, builtin = np.empty((2, len(inputs), lessons.counterparts.shape[1]))
    left_outs = [folds.numbers == number for number in np.unique(folds.numbers)]
    for left_out in left_outs:
        builtin[left_out] = inputs[left_out] @ _builtin(lessons, ~left_out)
    least_loss = np.inf
    for tried in FREEDOMS:
        for left_out in left_outs:
            own[left_out] = inputs[left_out] @ _regression(lessons, ~left_out, tried)
        calibrated = _calibrate(own, builtin, lessons.targets, folds.groups)
        if calibrated.fun > GAIN * least_loss:
            break
        freedom, least_loss, (sharpness, blend) = tried, calibrated.fun, calibrated.x
        chances = softmax(sharpness * (own + blend * builtin), 1)
    everyone = np.full(len(inputs), True)
    matrix = sharpness * (_regression(lessons, everyone, freedom) + blend * _builtin(lessons, everyone))
    return Layer(np.ascontiguousarray(matrix[:-1]), matrix[-1].copy()), chances


def _regression(lessons: Lessons, among: np.ndarray, freedom: float) -> np.ndarray:
    """Weights, with the biases as a last row, from the nuclei that are `among` those to use."""
    counts = np.bincount(lessons.targets[among])
    by_type = [np.flatnonzero(among & (lessons.targets == target)) for target in range(len(counts))]
    rows = np.concatenate([own[:: len(own) // MAX_FITTED + 1] for own in by_type])
    inputs, targets = lessons.inputs[rows], lessons.targets[rows]
    centre, variance = inputs.mean(0), inputs.var(0)
    if inputs.shape[1] > lessons.column_count:  # One scale, or a byte that hardly varies would be blown up.
        variance[lessons.column_count :] = variance[lessons.column_count :].mean()
    scale = np.where(variance > 1e-12, np.sqrt(variance), np.inf)
    # Halfway between the marks' own shares and equal ones: neither says how common a type is.
    weights = (np.sqrt(counts) / np.bincount(targets))[targets]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = LogisticRegression(C=freedom).fit(
            (inputs - centre) / scale, targets, weights / weights.mean()
        )
    slopes = fitted.coef_.T / scale[:, None]
    matrix = np.vstack([slopes, fitted.intercept_ - centre @ slopes])
    return np.c_[-matrix, matrix] / 2 if len(counts) == 2 else matrix  # Two types share one score.


def _builtin(lessons: Lessons, among: np.ndarray) -> np.ndarray:
    """Builtin's scores for our types, as the nearest matrix like `_regression`'s. Zero without a head."""
    matrix = np.zeros((lessons.inputs.shape[1] + 1, lessons.counterparts.shape[1]))
    if lessons.head is None:
        return matrix
    head = np.vstack([lessons.head.weights, lessons.head.biases])
    head = np.c_[head - head.mean(1, keepdims=True), np.eye(len(head))[-1]]  # and a constant
    scores = lessons.inputs[among, lessons.column_count :] @ head[:-1] + head[-1]
    log_chances, shares = log_softmax(scores[:, :-1], 1), lessons.counterparts.astype(float)
    for target in np.flatnonzero(~shares.any(0)):  # With no counterpart, it is what builtin takes it for.
        shares[:, target] = np.exp(log_chances[lessons.targets[among] == target]).mean(0)
    ours = logsumexp(log_chances[:, :, None], 1, shares)
    matrix[lessons.column_count :] = head @ np.linalg.lstsq(scores, ours - ours.mean(1, keepdims=True))[0]
    return matrix


def _calibrate(own: np.ndarray, builtin: np.ndarray, targets: np.ndarray, groups: int) -> OptimizeResult:
    """The sharpness and the blend that make the left-out scores of that many `groups` likeliest."""
    count, types = own.shape
    wanted = (np.eye(types)[targets] * count + 1) / (count + types)  # After Platt, no mark is held certain.

    def loss(factors: np.ndarray) -> float:
        sharpness, blend = factors
        surprise = -(wanted * log_softmax(sharpness * (own + blend * builtin), 1)).sum() / count
        return surprise * (1 + BLEND_GROUPS / groups * (blend / BLEND - 1) ** 2)

    return minimize(loss, [1, BLEND], bounds=[(0.01, 30), (0, 4)])
