"""Algorithms that regroup, with every step rounded to the dtype. Each has twins with one fault."""

import numpy as np

F23 = (
    [[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]],
    [[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]],
    [[1, 1, 1, 0], [0, 1, -1, -1]],
)
F43 = (
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ],
    np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24,
    [[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]],
)
"""The transforms of the data, the weights and the products (Lavin and Gray, 2015)."""


def _product(x, y):
    return (x.astype(np.float32) @ y.astype(np.float32)).astype(x.dtype)


def _quarters(x):
    x = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(0, n % 2) for n in x.shape[-2:]])
    return [block for half in np.split(x, 2, -2) for block in np.split(half, 2, -1)]


def strassen(x, y, levels, fault=""):
    if x.ndim == 1:
        return strassen(x[None], y, levels, fault).take(0, -2 if y.ndim > 1 else -1)
    if y.ndim == 1:
        return strassen(x, y[:, None], levels, fault)[..., 0]
    if not levels:
        return _product(x, y)
    (a, b, c, d), (e, f, g, h) = _quarters(x), _quarters(y)
    pairs = (a + d, e + h), (c + d, e), (a, f - h), (d, g - e), (a + b, h), (c - a, e + f), (b - d, g + h)
    m1, m2, m3, m4, m5, m6, m7 = (strassen(*pair, levels - 1) for pair in pairs)
    last = {"": m1 - m2 + m3 + m6, "sign": m1 + m2 + m3 + m6, "term": m1 - m2 + m3}[fault]
    whole = np.block([[m1 + m4 - m5 + m7, m3 + m5], [m2 + m4, last]])
    return whole[..., : x.shape[-2], : y.shape[-1]].copy()


def _transformed(matrix, parts):
    dtype = parts[0].dtype
    terms = ([(np.float32(c) * x).astype(dtype) for c, x in zip(row, parts, strict=True) if c] for row in matrix)
    return [sum(row[1:], row[0]) for row in terms]


def winograd(x, w, transforms, fault="", times=np.multiply):
    """Of x[..., positions, channels] with w[3, ...]."""
    data, weights, products = (np.array(each, float) for each in transforms)
    products[-1, -1] *= {"": 1, "sign": -1, "term": 0}[fault]
    step, count = len(products), x.shape[-2] - 2
    tiles = -(-count // step)
    x = np.pad(x, [(0, 0)] * (x.ndim - 2) + [(0, tiles * step - count), (0, 0)])
    columns = _transformed(data, [x[..., at : at + tiles * step : step, :] for at in range(step + 2)])
    y = np.stack(_transformed(products, list(map(times, columns, _transformed(weights, list(w))))), -2)
    return y.reshape(*y.shape[:-3], tiles * step, y.shape[-1])[..., :count, :].copy()


def winograd_over_channels(x, w, transforms, fault=""):
    return winograd(x, w, transforms, fault, _product)


def folded_norm(x, centre, variance, weight, bias, fault=""):
    scale = weight / np.sqrt(variance + np.array(1e-5, x.dtype))
    shift = {"": bias - centre * scale, "sign": bias + centre * scale, "term": bias - centre}[fault]
    return x * scale + shift
