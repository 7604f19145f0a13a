"""A NaN in one part of a product takes no room from the other parts."""

import numpy as np
import pytest
from opconform.oracle import assert_conforms, evaluate
from opconform.oracle.arguments import evaluation_of
from opconform.oracle.errors.derivatives import derivative
from opconform.spec.loading.registry import builtin_specs
from opconform.spec.relaxations import Relaxations


def test_a_nan_in_one_column_of_values_leaves_the_next_the_rounding_of_its_scores():
    query = np.float32([[[-0.0013244185, 0], [1, 1]]])
    keys = np.float32([[[[-546132.2, -546130.7]], [[-546129.8, -546133.0]]]])
    values = np.float32([[[[1, 1]], [[np.nan, -8e6]]]])
    operands = [query, keys, values, np.int32([[0]]), np.int32([2])]
    y = evaluate("paged_attention", *operands)

    y[0, 0, 1] = -3995605  # One ULP of the scores, which are near 511, moves it by 61.
    assert_conforms("paged_attention", operands, y, allow_inconclusive=True)
    y[0, 0, 1] = -3990000
    with pytest.raises(AssertionError, match="does not conform"):
        assert_conforms("paged_attention", operands, y, allow_inconclusive=True)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_nan_in_one_row_of_a_sparse_matrix_leaves_the_next_row_its_weight():
    matrix = [np.int64([0, 1, 2]), np.int64([0, 0]), np.float32([np.nan, 2]), np.int64([2, 1])]
    evaluation = evaluation_of(builtin_specs()["csr_matvec"], [*matrix, np.float32([5])], {}, Relaxations())
    (product,) = evaluation.trace().outputs.values()

    _, of_the_vector = derivative(product.applied, [0, 1]).links

    assert of_the_vector.pull(np.array([0.0, 3.0])).tolist() == [6]
