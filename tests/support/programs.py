"""Evaluations of programs that a test has built itself."""

from opconform.oracle.evaluation import Evaluation
from opconform.spec.dtypes import dtype_of


def evaluation_of_program(spec, program, inputs, relaxations, repeats=1):
    evaluation = Evaluation(spec, dtype_of(inputs[0]), inputs, program.attributes, relaxations, repeats=repeats)
    evaluation._program = program
    return evaluation
