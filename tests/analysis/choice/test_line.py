from collections import Counter
from itertools import combinations, permutations

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from tillwise.library import lay_out_on_line


def lay_out_pairs(pairs):
    first, second = zip(*pairs, strict=True)
    return lay_out_on_line(pd.Series(first), pd.Series(second))


def has_planar_ordering(pairs):
    """Test the paper's criterion by trying every order of both rows of options."""
    first_options = {first for first, _ in pairs}
    second_options = {second for _, second in pairs}
    return any(
        all(
            (first_order.index(a) - first_order.index(c)) * (second_order.index(b) - second_order.index(d)) >= 0
            for (a, b), (c, d) in combinations(pairs, 2)
        )
        for first_order in permutations(first_options)
        for second_order in permutations(second_options)
    )


def assert_chosen_options_are_nearest(table):
    for side in ("first", "second"):
        positions = table.groupby(side)[f"{side}_x"].first()
        assert (table[f"{side}_x"] == positions[table[side]].to_numpy()).all()
        for x, chosen in zip(table.x, table[side], strict=True):
            assert ((positions.drop(chosen) - x).abs() > abs(positions[chosen] - x)).all()


@settings(max_examples=150)
@given(st.lists(st.tuples(st.sampled_from("ABCD"), st.sampled_from("wxyz")), min_size=1, max_size=9))
def test_a_layout_is_found_exactly_when_one_exists(pairs):
    line = lay_out_pairs(pairs)
    result_pairs = list(zip(line.pairs["first"], line.pairs["second"], strict=True))
    assert (line.obstacle is None) == has_planar_ordering(set(pairs))
    if line.obstacle is None:
        assert dict(zip(result_pairs, line.pairs.buyers, strict=True)) == Counter(pairs)
        assert_chosen_options_are_nearest(line.pairs)
    else:
        assert set(result_pairs) <= set(pairs)
        degrees = sorted(Counter(option for pair in result_pairs for option in pair).values())
        assert degrees == ([1, 1, 1, 2, 2, 2, 3] if line.obstacle == "H" else [2] * len(result_pairs))


def test_all_four_combinations_of_two_options_are_a_cycle():
    line = lay_out_pairs(["AC", "AD", "BC", "BD", "BE"])
    assert (line.obstacle, len(line.pairs)) == ("cycle", 4)


def test_three_long_branches_are_the_subgraph_h():
    line = lay_out_pairs(["Ax", "Ay", "Az", "Bx", "Cy", "Dz", "Aw"])
    assert (line.obstacle, len(line.pairs)) == ("H", 6)


def test_a_long_zigzag_is_still_exact_in_floating_point():
    line = lay_out_pairs([(number // 2, (number + 1) // 2) for number in range(300)])
    assert line.pairs[["x", "first_x", "second_x"]].stack().between(0, 1).all()
    assert_chosen_options_are_nearest(line.pairs)
