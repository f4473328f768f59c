"""Fits and applies a perceptron with one hidden layer, which learns a correction to a given score.

scikit-learn's `MLPClassifier` does not replace it, for three reasons. The timings are for 24 hidden units and 68,000
simulated rows of 23 features, on one core.

- It takes no per-row offset, so it cannot correct the blend or allow for the sampling of negatives.
- It fits in 0.28 s against 0.09 s, and scores a row in 138 ns against 66 ns. A run scores 80 rows per customer.
- Half of its scores change in the last bits when the row is scored alone, so a customer's ranking could depend on
  who else is in the bucket.
"""

from collections.abc import Mapping

import numpy as np

from tillwise.analysis.choice.descent import Adam
from tillwise.analysis.kernels import kernel
from tillwise.analysis.regression import compute_sigmoid
from tillwise.schemas.offer_models import PerceptronWeights

HIDDEN_UNITS = 24
BATCH_SIZE = 1024
EPOCHS = 6
MIN_STEPS = 200
MAX_STEPS = 400
LEARNING_RATE = 0.01
TOTAL_WEIGHT_DECAY = 0.2  # divided by the number of steps
MAX_Z_SCORE = 5
MIN_STANDARD_DEVIATION = 0.02
STANDARDIZATION_ROWS = 20_000
TILE_SIZE = 256  # rows that are scored together, so that they stay in the L1 cache


def fit_perceptron(
    features: Mapping[str, np.ndarray], offsets: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> PerceptronWeights:
    """Minimise the logistic loss of offset + a linear term + a sum of rectified linear units, by Adam.

    Args:
        features: float32 arrays of shape (row_count,), by name.
        offsets: Fixed log odds, up to a constant, shape (row_count,).
        labels: Booleans, shape (row_count,).
    """
    order = rng.permutation(len(labels))
    design = np.column_stack(list(features.values()))[order]
    means = design[:STANDARDIZATION_ROWS].mean(axis=0)
    deviations = np.maximum(design[:STANDARDIZATION_ROWS].std(axis=0), np.float32(MIN_STANDARD_DEVIATION))
    design = ((design - means) / deviations).clip(-MAX_Z_SCORE, MAX_Z_SCORE)
    design = np.column_stack([design, np.ones(len(design), np.float32)])
    targets = labels[order].astype(np.float32)
    base_log_odds = np.log((targets.sum() + 1) / ((1 - targets).sum() + 1))
    offsets = (offsets[order] - offsets.mean() + base_log_odds).astype(np.float32)

    # The last input is the intercept. The last unit is the linear term: not rectified, with an output weight of 1.
    input_count = design.shape[1]
    hidden_weights = (rng.standard_normal((input_count, HIDDEN_UNITS + 1)) / np.sqrt(input_count)).astype(np.float32)
    hidden_weights[-1] = 0
    hidden_weights[:, -1] = 0
    output_weights = np.append(np.zeros(HIDDEN_UNITS, np.float32), np.float32(1))
    activation_floors = np.append(np.zeros(HIDDEN_UNITS, np.float32), np.float32(-np.inf))
    hidden_optimizer = Adam(hidden_weights)
    output_optimizer = Adam(output_weights[:-1])

    step_count = int(np.clip(EPOCHS * len(design) / BATCH_SIZE, MIN_STEPS, MAX_STEPS))
    weight_decay = TOTAL_WEIGHT_DECAY / step_count
    for step in range(step_count):
        batch_start = step * BATCH_SIZE % max(len(design) - BATCH_SIZE, 1)
        batch = slice(batch_start, batch_start + BATCH_SIZE)
        activations = np.maximum(design[batch] @ hidden_weights, activation_floors)
        residuals = (compute_sigmoid(activations @ output_weights + offsets[batch]) - targets[batch]) / len(activations)
        hidden_gradient = design[batch].T @ (residuals[:, None] * (activations > activation_floors)) * output_weights
        output_gradient = (residuals @ activations)[:-1]
        learning_rate = LEARNING_RATE * (1 - step / step_count)
        hidden_optimizer.step(hidden_gradient + weight_decay * hidden_weights, learning_rate)
        output_optimizer.step(output_gradient + weight_decay * output_weights[:-1], learning_rate)
    return PerceptronWeights(
        feature_names=list(features),
        means=means.tolist(),
        standard_deviations=deviations.tolist(),
        hidden_weights=hidden_weights.T.tolist(),
        output_weights=output_weights.tolist(),
    )


def scale_perceptron(weights: PerceptronWeights, factor: float) -> PerceptronWeights:
    """Return the weights whose correction is `factor` times that of `weights`."""
    return weights.model_copy(update={"output_weights": [factor * weight for weight in weights.output_weights]})


def apply_perceptron(weights: PerceptronWeights, features: Mapping[str, np.ndarray]) -> np.ndarray:
    """Return each row's correction in log odds. It is bit-identical whichever other rows are scored with it."""
    feature_matrix = np.array([features[name] for name in weights.feature_names])
    corrections = np.zeros(feature_matrix.shape[1], np.float32)
    _fill_corrections(
        feature_matrix,
        np.array(weights.means, np.float32),
        np.array(weights.standard_deviations, np.float32),
        np.array(weights.hidden_weights, np.float32),
        np.array(weights.output_weights, np.float32),
        corrections,
    )
    return corrections


@kernel
def _fill_corrections(
    features: np.ndarray,
    means: np.ndarray,
    deviations: np.ndarray,
    hidden_weights: np.ndarray,
    output_weights: np.ndarray,
    corrections: np.ndarray,
) -> None:
    """Run the forward pass. Each arithmetic loop covers a whole tile, so every row gets the same instructions."""
    feature_count = len(features)
    z_scores = np.zeros((feature_count, TILE_SIZE), np.float32)
    buffer = np.zeros(TILE_SIZE, np.float32)
    outputs = np.zeros(TILE_SIZE, np.float32)
    for tile_start in range(0, len(corrections), TILE_SIZE):
        row_count = min(TILE_SIZE, len(corrections) - tile_start)
        for feature in range(feature_count):
            values = features[feature, tile_start:]
            mean = means[feature]
            scale = np.float32(1) / deviations[feature]
            for row in range(row_count):
                buffer[row] = values[row]
            for row in range(TILE_SIZE):
                z_score = (buffer[row] - mean) * scale
                z_scores[feature, row] = min(max(z_score, np.float32(-MAX_Z_SCORE)), np.float32(MAX_Z_SCORE))
        outputs[:] = 0
        for unit in range(len(hidden_weights)):
            buffer[:] = hidden_weights[unit, feature_count]
            for feature in range(feature_count):
                weight = hidden_weights[unit, feature]
                for row in range(TILE_SIZE):
                    buffer[row] += weight * z_scores[feature, row]
            activation_floor = np.float32(0) if unit < len(hidden_weights) - 1 else np.float32(-1e30)
            weight = output_weights[unit]
            for row in range(TILE_SIZE):
                outputs[row] += weight * max(buffer[row], activation_floor)
        for row in range(row_count):
            corrections[tile_start + row] = outputs[row]
