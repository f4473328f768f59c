import pytest

from tillwise.analysis.ledger.outlier_dates import find_outlier_days

YEAR = dict.fromkeys(range(1000, 1365), 100)


@pytest.mark.parametrize(
    ("extra_days", "expected"),
    [
        ({9000: 5000}, [9000]),  # in the future
        ({1400: 1, 1700: 2, 500: 1}, [500, 1400, 1700]),
        ({3000: 100}, [3000]),  # a clock was wrong by years for a day
        ({1410: 100}, []),  # the shop opens again
        ({1380: 1}, []),
        (dict.fromkeys(range(2000, 2010), 100), []),
    ],
)
def test_only_the_future_and_a_few_far_lines_are_outliers(extra_days, expected):
    assert find_outlier_days(YEAR | extra_days, today=5000) == expected
