"""The reference oracle: true values, and the set of results that a correct kernel may return."""

from ..spec.errors import OpconformError
from .api import InconclusiveError, assert_conforms, evaluate

__all__ = ["InconclusiveError", "OpconformError", "assert_conforms", "evaluate"]
