"""`mx_quantize` against gfloat, an outside implementation of the OCP's Microscaling formats."""

import gfloat
import numpy as np
import pytest
from gfloat import formats
from opconform.oracle import evaluate

BLOCK_FORMATS = {
    "float8_e4m3fn": formats.format_info_mxfp8_e4m3,
    "float8_e5m2": formats.format_info_mxfp8_e5m2,
    "float6_e2m3fn": formats.format_info_mxfp6_e2m3,
    "float6_e3m2fn": formats.format_info_mxfp6_e3m2,
    "float4_e2m1fn": formats.format_info_mxfp4_e2m1,
}


@pytest.mark.parametrize("element", BLOCK_FORMATS)
def test_the_default_scale_and_elements_are_those_of_the_specification(element):
    rng = np.random.default_rng(0)
    ties = rng.integers(-63, 64, (30, 32))
    blocks = np.concatenate([rng.standard_normal((30, 32)), ties]) * 2.0 ** rng.integers(-100, 100, (60, 1))
    x = blocks.astype(np.float32)

    y, scale = evaluate("mx_quantize", x, output_dtype=element)

    expected = [
        gfloat.quantize_block(BLOCK_FORMATS[element], row, gfloat.compute_scale_amax) for row in x.astype(float)
    ]
    np.testing.assert_array_equal(y.astype(float) * scale.astype(float), expected)
