"""What a backend with modes of its own implements. A plain file of functions needs none of this."""

from ..spec.program import Input, Node, Program
from .instrumentation.libraries import Library
from .protocol import Backend, Kernel, Signature

__all__ = ["Backend", "Input", "Kernel", "Library", "Node", "Program", "Signature"]
