import numpy as np


def step(v, g, rate, decay):
    stale = np.sum(v * np.float32(decay), axis=-1)
    v -= rate * g
    return stale, v > 0
