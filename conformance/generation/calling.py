"""From the oracle's view of a call to the backend's."""

from dataclasses import dataclass, field
from functools import lru_cache

from ...backends.calls import Call, Operand, Out, Output
from ...oracle.evaluation import Evaluation
from ...oracle.finite import is_left_out
from ...spec.program import VIEWS, Program, Slot, walk


@dataclass
class EvaluatedCall(Call):
    evaluation: Evaluation = field(kw_only=True)
    """For a call that wraps, of the valid call that it means. For any other invalid call, it tells only the dtype."""

    @property
    def is_left_out(self) -> bool:
        """By `finite_inputs`."""
        return not self.invalid and is_left_out(self.evaluation)


def make_call(evaluation: Evaluation, operands: tuple[Operand, ...], poison: int, outs: tuple[Out, ...] = ()) -> Call:
    """Raises a UsageError if the call has no results."""
    program, repeats = evaluation.program, evaluation.repeats
    roles, variables = _roles(program.text)
    outputs = []
    for slot, dtype, shape in evaluation.forms:
        if role := roles.get(slot):
            form, variable, may_share = role
            outputs.append(Output(slot[1], form, dtype.name, shape, variable, may_share))
    if repeats > 1 and any(out.same_as is not None for out in outs):  # The next call would get other inputs.
        outs = ()
    return EvaluatedCall(program, operands, tuple(outputs), outs, poison, variables, repeats, evaluation=evaluation)


@lru_cache(maxsize=1024)
def _roles(text: str) -> tuple[dict[Slot, tuple[str, str, bool]], tuple[str, ...]]:
    """What a program alone tells of each output, and the variables that are results under their own names."""
    program = Program.parse(text)
    producers = {name: node for node in walk(program.nodes) for name in node.results}
    written = [program.inputs[at].name for at in program.written]
    roles, variables = {}, list(written)
    for number, name in enumerate(program.outputs):
        node, form, variable = producers[name], program.forms[name], name if name in written else ""
        if not variable and node.in_place and node.args[0] in variables:
            variables.remove(variable := node.args[0])
        # Python's indexing may give a view, where the op `take` must give a copy. A gradient may be passed on.
        is_view = (node.op in VIEWS and bool(program.formula)) or bool(program.upstream)
        slot = 0, program.label(number), "values" if form == "csr" else ""
        roles[slot] = form, variable, bool(variable) or form != "tensor" or is_view
    return roles, tuple(variables)
