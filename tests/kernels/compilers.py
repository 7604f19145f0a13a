"""The faulty compilers, and legal ones that use their mode's freedoms: `-b compilers.py --set compiler=NAME`."""

import numpy as np
from corpus.registry import load
from corpus.rewriting import held_in, run
from opconform.backends import Kernel
from opconform.backends.numpy_cpu.backend import NumpyBackend

LEGAL = {
    "double": ("fused", lambda program: held_in(np.float64, program)),
    "long_double": ("fused", lambda program: held_in(np.longdouble, program)),
    "op_by_op": ("fused", run),
    "half": ("low_precision", lambda program: held_in(np.float16, program)),
    "not_narrowing": ("low_precision", run),
}
FAULTY = {name: (x.declared["mode"], x.function) for name, x in load("faults").items() if x.is_compiler}


class BACKEND:
    def __init__(self):
        self.settings = {"compiler": "double", "allows": ""}

    def kernels(self, ops):
        mode, allows = (LEGAL | FAULTY)[self.settings["compiler"]][0], self.settings["allows"].split()
        names = {kernel.op for kernel in NumpyBackend().kernels(ops)}
        return [Kernel(op=op, mode=mode, allows=allows) for op in ops if op in names and ops[op].is_program]

    def compile(self, program, kernel):
        return (LEGAL | FAULTY)[self.settings["compiler"]][1](program)
