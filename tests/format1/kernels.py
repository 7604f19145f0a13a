"""The kernels that the files beside this one were written for. None of these files may be regenerated."""

import numpy as np

floor = np.trunc
negative = np.negative
