"""Finds level shifts in a daily series: spans of days that drop abruptly below the usual level.

A series is a total and a weight for each day, and its level over a span is the ratio of their sums. Growth and seasons
are gradual, so they cause no shift. Nor does the end of a peak, since the usual level is the median of a quarter.
"""

from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

import numpy as np

type Level = np.ndarray | float

WINDOW_DAYS = np.array([1, 3, 7, 14, 28])  # spans after a step, over which it is searched for
EDGE_DAYS = 14  # before a step: they give the level that it leaves
USUAL_DAYS = 91  # before a step: their median is the usual level
HISTORY_DAYS = 182  # before a step: they give the level of a quiet week
MIN_BASELINE_DAYS = 3
WEEK_DAYS = 7
MIN_WEEK_COUNT = 3
DISPERSION_BLOCK_DAYS = (1, 5)  # daily noise is autocorrelated, so it is also measured between blocks of days
MIN_BLOCK_COUNT = 5
CHI_SQUARE_MEDIAN = 0.455  # with one degree of freedom
QUIET_WEEK_QUANTILE = 0.25
DEEP_DROP_STEPS = 1.6
MIN_Z_SCORE = 5.0
TREND_DAYS = 84  # on either side of a step: they are fitted with a step and with a linear trend
MIN_STEP_ADVANTAGE = 4.0  # by which the step must beat the trend, in χ²
MIN_VARIANCE = 1e-9


class NoiseModel(Enum):
    """The meaning of a series' level, which determines its variance."""

    COUNT = auto()  # events per unit of weight; a step is a fraction of the level
    PROPORTION = auto()  # successes per trial; a step is a fraction of the level
    LOGARITHM = auto()  # a mean of logarithms; a step is a difference


@dataclass(frozen=True)
class LevelShift:
    """A span of days at a lower level. Both indices are inclusive."""

    first_index: int
    last_index: int
    level: float
    usual_level: float
    z_score: float
    is_initial: bool = False  # the usual level is that of the days after it

    @property
    def ratio(self) -> float:
        return self.level / self.usual_level

    def overlaps(self, other: LevelShift) -> bool:
        return self.first_index <= other.last_index and other.first_index <= self.last_index


def find_drops(
    totals: np.ndarray,
    weights: np.ndarray,
    min_step: float,
    noise_model: NoiseModel = NoiseModel.COUNT,
    is_peak: np.ndarray | None = None,
) -> list[LevelShift]:
    """Find the spans that are abruptly and significantly below the days before them.

    Args:
        totals: Each day's numerator, shape (day_count,).
        weights: Each day's denominator. Days of zero weight are skipped.
        min_step: The smallest drop to report, in the unit that `noise_model` gives it.
        noise_model: The meaning of `totals / weights`.
        is_peak: True for days of a known peak season, which are no part of the usual level.
    """
    indices = np.flatnonzero(weights > 0)
    if len(indices) <= MIN_BASELINE_DAYS:
        return []
    is_ordinary = np.ones(len(indices), bool) if is_peak is None else ~is_peak[indices]
    search = _DropSearch(totals[indices], weights[indices], is_ordinary, min_step, noise_model)
    return [
        replace(drop, first_index=int(indices[drop.first_index]), last_index=int(indices[drop.last_index]))
        for drop in search.find_drops()
    ]


def find_initial_drops(
    totals: np.ndarray, weights: np.ndarray, min_step: float, noise_model: NoiseModel
) -> list[LevelShift]:
    """Find the low spans at the start of a series, whose baseline is the days after them. See `find_drops`."""
    end_index = len(totals) - 1
    drops = [
        replace(drop, first_index=end_index - drop.last_index, last_index=end_index - drop.first_index)
        for drop in find_drops(totals[::-1], weights[::-1], min_step, noise_model)
    ]
    return [
        replace(drop, is_initial=True) for drop in drops if np.count_nonzero(weights[: drop.first_index]) < EDGE_DAYS
    ]


def merge_drops(drops: list[LevelShift], additional_drops: list[LevelShift]) -> list[LevelShift]:
    """Return `drops`, and those of `additional_drops` that overlap none of them."""
    return drops + [drop for drop in additional_drops if not any(map(drop.overlaps, drops))]


@dataclass(frozen=True)
class _DropSearch:
    """The search of one series whose weights are all positive."""

    totals: np.ndarray
    weights: np.ndarray
    is_ordinary: np.ndarray
    min_step: float
    noise_model: NoiseModel

    @cached_property
    def levels(self) -> np.ndarray:
        return self.totals / self.weights

    @cached_property
    def cumulative_totals(self) -> np.ndarray:
        return np.append(0, self.totals.cumsum())

    @cached_property
    def cumulative_weights(self) -> np.ndarray:
        return np.append(0, self.weights.cumsum())

    @cached_property
    def dispersion(self) -> float:
        return max(map(self._estimate_dispersion, DISPERSION_BLOCK_DAYS))

    def find_drops(self) -> list[LevelShift]:
        if self.levels.min() > self._lower_level(self.levels.max()):
            return []
        starts = np.arange(MIN_BASELINE_DAYS, len(self.levels))
        levels_before, _ = self._measure_span(starts - EDGE_DAYS, starts)
        levels_after, weights_after = self._measure_span(starts, starts + WINDOW_DAYS[:, None])
        z_scores = self._compute_z_score(levels_after, levels_before, weights_after)
        best_scores = z_scores.max(axis=0)
        padded_scores = np.pad(best_scores, 1)
        is_local_maximum = (best_scores > padded_scores[:-2]) & (best_scores >= padded_scores[2:])
        candidates = np.flatnonzero(is_local_maximum & (best_scores >= MIN_Z_SCORE))

        drops: list[LevelShift] = []
        for candidate in candidates[np.argsort(-best_scores[candidates], kind="stable")]:
            low_level = levels_after[z_scores[:, candidate].argmax(), candidate]
            drop = self._fit_drop(starts[candidate], low_level, levels_before[candidate])
            if drop is not None and not any(_is_same_drop(drop, other) for other in drops):
                drops.append(drop)
        return drops

    def _fit_drop(self, start: int, low_level: float, level_before: float) -> LevelShift | None:
        """Fit a span to a step near index `start`. Return None if it is ordinary, insignificant or gradual."""
        history = np.arange(max(0, start - HISTORY_DAYS), start)
        baseline = history[self.is_ordinary[history]]
        if len(baseline) < min(EDGE_DAYS, len(history)):
            return None
        usual_level = min(level_before, self._compute_weekly_quantile(baseline[-USUAL_DAYS:], 0.5))
        if low_level > self._lower_level(usual_level):
            return None
        # A quiet week in the history explains a drop, unless the drop is so deep that growth may have hidden it.
        quiet_level = self._compute_weekly_quantile(baseline, QUIET_WEEK_QUANTILE)
        if low_level > max(self._lower_level(quiet_level), self._lower_level(usual_level, DEEP_DROP_STEPS)):
            return None

        log_likelihood_ratios = self.weights * ((low_level + usual_level) / 2 - self.levels)
        first, end = _find_best_span(log_likelihood_ratios, start)
        if first < MIN_BASELINE_DAYS:
            return None
        level, weight = self._measure_span(first, end)
        effective_weight = 1 / (1 / weight + 1 / self.weights[baseline].sum())
        z_score = self._compute_z_score(level, usual_level, effective_weight)
        drop = LevelShift(first, end - 1, float(level), float(usual_level), float(z_score))
        return drop if z_score >= MIN_Z_SCORE and self._is_abrupt(drop) else None

    def _is_abrupt(self, drop: LevelShift) -> bool:
        """Return whether the level drops at the span's edge, and a step fits better than a linear trend."""
        first = drop.first_index
        end = drop.last_index + 1
        level_before, _ = self._measure_span(first - EDGE_DAYS, first)
        level_after, _ = self._measure_span(first, min(end, first + EDGE_DAYS))
        if level_after > self._lower_level(level_before):
            return False
        indices = np.arange(max(0, first - TREND_DAYS), min(end, first + TREND_DAYS))
        step_fit = self._compute_explained_squares(indices, indices >= first)
        trend_fit = self._compute_explained_squares(indices, indices)
        return bool(step_fit - trend_fit >= MIN_STEP_ADVANTAGE * self._compute_variance(drop.level, drop.usual_level))

    def _lower_level(self, level: Level, step_count: float = 1) -> Level:
        if self.noise_model is NoiseModel.LOGARITHM:
            return level - step_count * self.min_step
        return level * (1 - step_count * self.min_step)

    def _measure_span(self, start: np.ndarray | int, end: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """Return the level and the weight of half-open spans, which are clipped to the series."""
        start = np.maximum(start, 0)
        end = np.minimum(end, len(self.levels))
        weight = self.cumulative_weights[end] - self.cumulative_weights[start]
        return (self.cumulative_totals[end] - self.cumulative_totals[start]) / weight, weight

    def _compute_variance(self, low_level: Level, usual_level: Level) -> Level:
        """Return the variance of the level for one unit of weight."""
        if self.noise_model is NoiseModel.LOGARITHM:
            return self.dispersion
        if self.noise_model is NoiseModel.COUNT:
            return self.dispersion * np.maximum(usual_level, MIN_VARIANCE)
        pooled_level = (low_level + usual_level) / 2
        return self.dispersion * np.maximum(pooled_level * (1 - pooled_level), MIN_VARIANCE)

    def _compute_z_score(self, low_level: np.ndarray, usual_level: Level, weight: np.ndarray) -> np.ndarray:
        """Return the drop in standard errors, or 0 where it is smaller than `min_step`."""
        standard_error = np.sqrt(self._compute_variance(low_level, usual_level) / weight)
        return np.where(low_level <= self._lower_level(usual_level), (usual_level - low_level) / standard_error, 0)

    def _estimate_dispersion(self, block_days: int) -> float:
        """Estimate the overdispersion factor, at least 1, from the differences between adjacent blocks of days.

        A shift changes only a few of the differences, and so hardly moves their median.
        """
        if len(self.totals) < MIN_BLOCK_COUNT * block_days:
            return 1.0
        weights = np.convolve(self.weights, np.ones(block_days), "valid")
        levels = np.convolve(self.totals, np.ones(block_days), "valid") / weights
        # Variance-stabilizing transforms
        if self.noise_model is NoiseModel.COUNT:
            levels = 2 * np.sqrt(levels)
        elif self.noise_model is NoiseModel.PROPORTION:
            levels = 2 * np.arcsin(np.sqrt(levels))
        differences = levels[block_days:] - levels[:-block_days]
        chi_squares = differences**2 / (1 / weights[block_days:] + 1 / weights[:-block_days])
        return max(1.0, float(np.median(chi_squares)) / CHI_SQUARE_MEDIAN)

    def _compute_explained_squares(self, indices: np.ndarray, regressor: np.ndarray) -> float:
        """Return the weighted sum of squares of the levels at `indices` that `regressor` explains."""
        weights = self.weights[indices]
        centered = regressor - np.average(regressor, weights=weights)
        return float((weights * centered @ self.levels[indices]) ** 2 / (weights @ centered**2))

    def _compute_weekly_quantile(self, indices: np.ndarray, quantile: float) -> float:
        """Return a quantile of the levels of whole weeks, since a small shop's daily counts are mostly 0 or 1."""
        block_days = WEEK_DAYS if len(indices) >= MIN_WEEK_COUNT * WEEK_DAYS else 1
        starts = np.arange(0, len(indices), block_days)
        levels = np.add.reduceat(self.totals[indices], starts) / np.add.reduceat(self.weights[indices], starts)
        return float(np.quantile(levels, quantile))


def _is_same_drop(drop: LevelShift, other: LevelShift) -> bool:
    return abs(drop.first_index - other.first_index) <= EDGE_DAYS and drop.last_index == other.last_index


def _find_best_span(gains: np.ndarray, start: int) -> tuple[int, int]:
    """Return the half-open span with the largest sum of `gains`, among those that begin within EDGE_DAYS of `start`."""
    cumulative_gains = np.append(0, gains.cumsum())
    earliest = max(0, start - EDGE_DAYS)
    later_gains = cumulative_gains[start + 1 :]
    # The search ends after EDGE_DAYS of typical losses, or the span could include healthy months to reach a later drop.
    drawdown = np.maximum.accumulate(later_gains) - later_gains
    has_recovered = drawdown > EDGE_DAYS * np.abs(gains[earliest:start]).mean()
    if has_recovered.any():
        later_gains = later_gains[: has_recovered.argmax()]
    end = start + 1 + int(later_gains.argmax())
    first = earliest + int(cumulative_gains[earliest : min(end, start + EDGE_DAYS)].argmin())
    return int(first), int(end)
