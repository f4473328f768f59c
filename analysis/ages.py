"""Computes customers' ages from their stated ages and birth dates."""

from datetime import date

import numpy as np
import pandas as pd

from tillwise.schemas.periods import to_day

DAYS_PER_YEAR = 365.2425


def compute_ages(customers: pd.DataFrame, day: int | None) -> np.ndarray:
    """Return each customer's age in years, or NaN where it is unknown.

    Args:
        customers: Has `age` in years and `birth_day` in days since 1970. A birth date takes precedence.
        day: The reference date in days since 1970. None, for sales without dates, means today.
    """
    if day is None:
        day = to_day(date.today())
    age_from_birth = np.floor((day - customers.birth_day.to_numpy()) / DAYS_PER_YEAR)
    return np.where(age_from_birth >= 0, age_from_birth, customers.age)
