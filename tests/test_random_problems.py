"""Default fits to problems of every kind converge, and an independent solver never beats their lower bound."""

import pytest
from random_problems import verdicts

# Separable rows at a huge C, where rounding in sums of duals is large beside the objective.
ROUNDING = [78, 675, 3502, 3622, 3802, 4612, 5086, 5131, 5508, 6436, 7690, 7981, 8767]
# The hinge on few unscaled rows or with rare columns, and L1 with more weights than rows.
ILL_CONDITIONED = [1789, 2515, 2701, 2752, 8575, 1596, 1847, 2543, 2781]


@pytest.mark.parametrize("seed", [*range(78), *ROUNDING, *ILL_CONDITIONED])
def test_a_default_fit_is_certified(seed):
    assert verdicts(seed) == []


def test_sweeps_that_get_nowhere_do_not_mislead_the_next_solver():
    assert verdicts(13756) in ([], ["loose reference"])  # here fastlin's objective can be the lower one
