import pytest

from tillwise.report.messages.uplift_messages import describe_segment
from tillwise.schemas.uplift_notes import CategoryCondition, RangeCondition, SegmentDefinition, SegmentFeature


def describe_conditions(*conditions):
    return describe_segment(SegmentDefinition(conditions=conditions, horizon_days=30))


@pytest.mark.parametrize(
    ("feature", "low", "high", "expected"),
    [
        ("recency", 40, None, "Those who last came over 40 days ago"),
        ("ticket", None, 1200, "Those who usually spend up to 1,200 a visit"),
        ("recent_visit_rate", 0.5, 2, "Those who lately make over 0.5 and up to 2 visits in 30 days"),
        ("gender", 0, None, "Those who are women"),
        ("gender", None, 0, "Those who are men"),
    ],
)
def test_a_range_is_described_with_its_bounds(feature, low, high, expected):
    assert describe_conditions(RangeCondition(feature=feature, low=low, high=high)) == expected


def test_every_feature_has_a_distinct_description():
    descriptions = {describe_conditions(RangeCondition(feature=name, low=1, high=None)) for name in SegmentFeature}
    assert len(descriptions) == len(SegmentFeature)


def test_two_conditions_are_joined():
    category = CategoryCondition(category="Tea", is_regular_buyer=False)
    age = RangeCondition(feature="age", low=None, high=35)
    assert describe_conditions(category, age) == "Those who seldom or never buy Tea and are aged up to 35"
