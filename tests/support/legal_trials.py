"""Random inputs for a program, and the check that its legal evaluations on them are inside the oracle's bounds."""

import math
from itertools import cycle, islice

import legal
import mpmath
import numpy as np
from exact import floats
from opconform.oracle.intervals.bounds import Bounds, Unjudged
from opconform.oracle.verdict import verdict
from opconform.spec.dtypes import DTYPES, FLOAT32
from opconform.spec.loading.registry import builtin_specs
from opconform.spec.relaxations import Relaxations
from programs import evaluation_of_program

SPECS = builtin_specs()
RANDOM = SPECS["random_program"]
KINDS = ("ordinary", "whole", "cancelling", "tiny", "huge", "special", "spread")


def values(random, dtype, kind, shape):
    def one():
        fraction = random.choice((1, 1, 1 + dtype.eps, 2 - dtype.eps, 1.5, *(random.uniform(1, 2) for _ in range(9))))
        match kind if random.random() < 0.75 else "ordinary":
            case "ordinary":
                return fraction * 2.0 ** random.randint(-3, 3)
            case "whole":
                return random.randint(0, 12) / random.choice((1, 1, 1, 4))
            case "cancelling":
                return random.choice((1, 1, 3, dtype.eps)) * (1 + random.randint(-3, 3) * dtype.eps)
            case "tiny":
                tiny = dtype.smallest_normal
                return fraction * random.choice((tiny, tiny / 2, tiny * dtype.eps, tiny**0.5, 0.5, 2.0**-14, 2.0**-24))
            case "huge":
                return fraction * 2.0 ** random.choice([dtype.max_exponent // part for part in (1, 1, 2, 3)] + [15])
            case "special":
                return random.choice((0, 0, 1, np.inf, np.nan, dtype.max, dtype.smallest_subnormal))
        return fraction * 2.0 ** random.randint(-dtype.max_exponent, dtype.max_exponent)

    drawn = [one() * random.choice((1.0, 1.0, -1.0)) for _ in range(math.prod(shape))]
    return np.array(drawn).reshape(shape).astype(dtype.numpy)


def operands(random, spec, program, kind, batch=(2,)):
    formula, arrays = spec.formula, []
    sizes = {dim: random.randint(1, 5) for dim in spec.signature.dimensions} | {"...": batch}
    for operand in formula.operands:
        dtype = DTYPES[program.inputs[len(arrays)].dtype]
        if operand.form == "csr":
            shape = operand.shape(sizes)
            stored = np.array([random.random() < 0.7 for _ in range(shape[0] * shape[1])]).reshape(shape)
            entries = values(random, DTYPES[program.inputs[len(arrays) + 2].dtype], kind, (int(stored.sum()),))
            arrays += [np.append(0, stored.sum(1).cumsum()), stored.nonzero()[1], entries, np.array(shape)]
        elif operand.below:
            limits = cycle(sizes.get(bound) or int(bound) for bound in operand.below)
            drawn = [random.randrange(limit) for limit in islice(limits, math.prod(operand.shape(sizes)))]
            arrays.append(np.array(drawn, dtype.numpy).reshape(operand.shape(sizes)))
        else:
            arrays.append(values(random, dtype, kind, operand.shape(sizes)))
    return arrays


def program_of(code, dtype):
    return RANDOM.formula.program(dtype, {"variant": code})


def misses(evaluation, got):
    """By the intervals, and by the first-order bound."""
    return [miss.message for miss in verdict(evaluation, got, is_thorough=True).misses if miss.kind.check != "summary"]


def intermediate_bounds(evaluation):
    run = evaluation.interpreter(forgets=False)
    run.run(evaluation.operands({}, run.rounding))
    return {name: x for name, x in run.values.items() if isinstance(x, Bounds) and x.dtype.is_inexact}


def escaped(bounds, values):
    """Intermediates outside their bounds. Rounding would hide most of these, until a later op cancelled."""
    for name, x in bounds.items():
        for value, low, high, nan in zip(values[name].flat, *map(floats, (x.low, x.high, x.nan_flags)), strict=True):
            if not (low <= value <= high if value == value else nan or low != low):
                yield f"{name} is {mpmath.nstr(mpmath.mpmathify(value), 17)}, outside [{low}, {high}]"


def random_operands(dtype, x, y=1, v=1):
    tensors = (np.array(each, dtype.numpy) for each in np.broadcast_arrays(np.atleast_1d(x), y, v))
    return [*tensors, np.array(1, dtype.numpy), np.array(0, np.int32), np.zeros(np.size(x), np.int32)]


def modes_of(dtype):
    """`graph` accepts what `eager` does."""
    return ("eager", "fused", "low_precision") if dtype is FLOAT32 else ("eager", "fused")


def judged(random, spec, program, inputs, mode, flushes=False, evaluations=2, is_precise=False):
    """Asserts that legal evaluations are accepted, and returns how many elements they had."""
    relaxations = Relaxations(frozenset(["flush_subnormals"] if flushes else []), mode=mode, is_precise=is_precise)
    evaluation = evaluation_of_program(spec, program, inputs, relaxations)
    try:
        bounds = intermediate_bounds(evaluation)
    except Unjudged:
        return 0
    elements = 0
    for _ in range(evaluations):
        run = legal.Legal(program, mode, flushes, random, is_precise)
        got = run.run(inputs)
        found = [*escaped(bounds, run.values), *misses(evaluation, got)]
        assert not found, (found[:3], mode, flushes, program.formula, inputs)
        elements += sum(x.size for x in got.values())
    return elements
