"""Measures how well planted coordinates were recovered. Sales determine them only up to a similarity transform."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import procrustes

from tillwise.analysis.choice.space import build_coordinate_columns, get_coordinates
from tillwise.runtime.errors.choice_errors import TooFewCommonIdsError

MIN_COMMON_IDS = 3


@dataclass(frozen=True)
class Recovery:
    """The result of a Procrustes alignment.

    Attributes:
        explained: The share of the true points' variance: 1 − the Procrustes disparity.
        typical_miss: The median distance from a true point to its aligned estimate, in the true points' units.
        aligned: The estimated points in the true coordinate system.
    """

    explained: float
    median_error: float
    aligned: pd.DataFrame


def recovery(true: pd.DataFrame, estimated: pd.DataFrame) -> Recovery:
    """Align estimated points with the true ones by translation, rotation, reflection and scaling.

    Args:
        true: The true coordinates `x1` ... `xk`, indexed by id.
        estimated: The estimated coordinates, indexed by id. Their number of dimensions may differ.

    Raises:
        UserError: The tables have fewer than three ids in common.
    """
    common_ids = true.index.intersection(estimated.index)
    if len(common_ids) < MIN_COMMON_IDS:
        raise TooFewCommonIdsError
    true_points = get_coordinates(true.loc[common_ids])
    estimates = get_coordinates(estimated.loc[common_ids])
    width = max(true_points.shape[1], estimates.shape[1])
    target, transformed, disparity = procrustes(_pad_columns(true_points, width), _pad_columns(estimates, width))
    centre = true_points.mean(axis=0)
    scale = np.linalg.norm(true_points - centre)
    aligned = pd.DataFrame(build_coordinate_columns(transformed[:, : len(centre)] * scale + centre), index=common_ids)
    typical_miss = float(np.median(np.linalg.norm(target - transformed, axis=1)) * scale)
    return Recovery(1 - disparity, typical_miss, aligned)


def _pad_columns(points: np.ndarray, width: int) -> np.ndarray:
    return np.pad(points, ((0, 0), (0, width - points.shape[1])))
