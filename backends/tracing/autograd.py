"""Runs a function forward and backward through PyTorch's autograd."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any

from ...spec.program import REQUIRES_GRAD, RETAIN_GRAPH, Program
from .traced import Flat

_MOST_CALLED_TWICE = 4096
"""Elements of an operand."""


def gradients(
    function: Flat, program: Program, operands: Sequence[Any], held: Mapping[str, Any], is_kernel: bool, is_strict: bool
) -> list[Any]:
    """The outputs of a backward program: each gradient, or None, and then the function's own results.

    Fused backward passes save memory by overwriting their inputs, their results and the upstream gradient. So those
    are put back after each pass, unless it `is_strict`. Then the inputs are, but only at the end.
    """
    own = len(operands) - program.upstream
    arguments = function, program, operands, held, is_kernel
    # In another layout, it would overwrite its own contiguous copy of an input, which nobody can put back.
    may_repeat = is_strict or all(x.is_contiguous() for x in operands[:own])
    if is_kernel and may_repeat and program.attributes.get(RETAIN_GRAPH):
        # To raise is to decline, as PyTorch does for a saved tensor that has changed.
        with _put_back(operands[:own] if is_strict else operands), suppress(Exception):
            return _differentiated(*arguments, partial(_twice, () if is_strict else operands))
    with _put_back(operands[:own] if is_strict else operands):
        return _differentiated(*arguments, partial(sys.modules["torch"].autograd.grad, allow_unused=True))


def _differentiated(
    function: Flat,
    program: Program,
    operands: Sequence[Any],
    held: Mapping[str, Any],
    is_kernel: bool,
    backward: Callable[..., Sequence[Any]],
) -> list[Any]:
    torch, wanted = sys.modules["torch"], program.attributes[REQUIRES_GRAD]
    own = len(operands) - program.upstream
    named = {given.name: x for given, x in zip(program.inputs[:own], operands, strict=False)}
    sources = {name: held[name] if name in held else x.detach() for name, x in named.items()}
    for name, x in sources.items():
        x.requires_grad_(name in wanted)
    inputs = [x for name, x in sources.items() if name not in held]
    is_small = all(x.is_contiguous() and x.numel() <= _MOST_CALLED_TWICE for x in inputs)
    others = list(map(_rolled, inputs)) if is_kernel and is_small else []
    with torch.enable_grad():
        results = function(*map(_as_activation, inputs))
    copies = [x.detach().clone() for x in results]
    if others:  # As a model's next layer does, which overwrites whatever the kernel kept in a shared workspace.
        with torch.enable_grad(), suppress(Exception):  # Those values may be outside its domain.
            function(*map(_as_activation, others))
    pairs = list(zip(filter(is_real_tensor, results), operands[own:], strict=False))
    found: Sequence[Any] = [None] * len(wanted)
    if any(x.shape != g.shape for x, g in pairs):  # The results say what is wrong.
        found = [torch.zeros_like(named[name]) for name in wanted]
    elif pairs := [(x, g) for x, g in pairs if x.requires_grad]:
        outputs, upstream = zip(*pairs, strict=True)
        found = backward(outputs, [sources[name] for name in wanted], upstream)
    return [*(x if x is None else x.clone() for x in found), *copies]


def _twice(reusable: Sequence[Any], outputs: Sequence[Any], sources: Sequence[Any], upstream: Sequence[Any]) -> Any:
    """If any operands are `reusable`, the outputs are too."""
    grad = partial(sys.modules["torch"].autograd.grad, outputs, sources, upstream, allow_unused=True)
    with _put_back([*reusable, *outputs] if reusable else ()):
        grad(retain_graph=True)
    return grad()


@contextmanager
def _put_back(tensors: Sequence[Any]) -> Iterator[None]:
    """Through `data`, so that autograd does not take it for a change."""
    saved = [(x, x.clone()) for x in (_distinct_elements(each.data) for each in tensors)]
    try:
        yield
    finally:
        for x, copy in saved:
            x.copy_(copy)


def is_real_tensor(x: Any) -> bool:
    """Whether it holds floats of 16 bits or more. Narrower ones are only stored, and have no gradient."""
    return x.is_floating_point() and x.element_size() > 1


def _rolled(x: Any) -> Any:
    """A copy with its floats in other places. Indices and offsets stay, since they may need their order."""
    copy = x.detach().roll(1) if is_real_tensor(x) and x.ndim else x.detach().clone()
    return copy.requires_grad_(x.requires_grad)


def _distinct_elements(x: Any) -> Any:
    return x.as_strided([n if step else min(n, 1) for n, step in zip(x.shape, x.stride(), strict=True)], x.stride())


def _as_activation(leaf: Any) -> Any:
    """The same memory, but no leaf, so that the function may write to it as it may to a layer's input."""
    return _passing().apply(leaf) if leaf.requires_grad else leaf


@cache
def _passing() -> Any:
    class Passing(sys.modules["torch"].autograd.Function):
        @staticmethod
        def forward(context: Any, x: Any) -> Any:
            context.set_materialize_grads(False)
            return x.detach()

        @staticmethod
        def backward(_: Any, g: Any) -> Any:
            return g

    return Passing
