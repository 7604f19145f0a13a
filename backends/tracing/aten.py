"""What the rules for ATen's ops share.

A rule takes a `AtenCall` and then the op's own arguments, with terms for tensors, and returns terms. It serves every
overload and the in-place form. If it returns NotImplemented, the op is traced through PyTorch's decomposition.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ...spec.dtypes import DTYPES
from .torch_formula import Draft
from .torch_lengths import Length, SymbolicLengths, is_symbolic
from .torch_terms import NUMBER, Term, full

Rule = Callable[..., Any]


class Rules(dict[str, Rule]):
    def of(self, names: str) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            self.update(dict.fromkeys(names.split(), rule))
            return rule

        return register


@dataclass(frozen=True)
class Updating:
    """What a rule returns if its op also writes some arguments."""

    result: Term
    operands: dict[int, Term]
    """By position."""


def is_tensor(item: Any) -> bool:
    return isinstance(item, Term) and item.dtype != NUMBER


@dataclass(frozen=True)
class AtenCall:
    draft: Draft
    dtype: str
    """Of the first result."""
    is_on_cuda: bool
    torch: Any

    @property
    def lengths(self) -> SymbolicLengths:
        return self.draft.lengths

    def full(self, shape: Sequence[Length], value: Any) -> Term:
        if is_tensor(value):
            return value.astype(self.dtype).broadcast_to(shape)
        return full(self.lengths, shape, value, self.dtype)

    def fixed(self, items: Sequence[Length], count: int) -> tuple[int, ...]:
        """An attribute with a whole number for each of `count` axes, where one number may stand for all."""
        return tuple(map(self.lengths.fix, items)) * (count if len(items) == 1 else 1)

    def map(self, template: str, *items: Any, dtype: str = "", gives: str = "") -> Term:
        """An elementwise expression, with its tensors in `dtype`, which is the result's unless it is given."""
        dtype = dtype or self.dtype
        shape = self.lengths.broadcast(*(x.shape for x in items if is_tensor(x)))
        args = [self._in(dtype, x) for x in items]
        if not any(map(is_tensor, args)):
            args[0] = full(self.lengths, (), args[0], dtype)
        return Term(self.lengths, template, tuple(args), shape, gives or dtype)

    def _in(self, dtype: str, item: Any) -> Any:
        if is_tensor(item):
            if item.rank or item.constant is None:
                return item.astype(dtype)
            item = item.constant
        if isinstance(item, Term) or is_symbolic(item):
            return item
        if dtype == "bool":
            return bool(item)
        return int(item) if isinstance(item, bool) or DTYPES[dtype].is_integer else item

    def promoted(self, *items: Any) -> str:
        """The dtype in which PyTorch compares them."""
        torch, stand_ins = self.torch, []
        for x in items:
            if is_tensor(x):
                stand_ins.append(torch.empty([1] * min(x.rank, 1), dtype=getattr(torch, x.dtype), device="meta"))
            else:
                stand_ins.append(1.0 if isinstance(x, Term) else 1 if is_symbolic(x) else x)
        return str(torch.result_type(*stand_ins)).removeprefix("torch.")

    def multiplies(self, x: Term, kind: str = "matmul") -> None:
        """Notes whether PyTorch's flags let this product, or with the kind "conv" this convolution, use TF32."""
        if self.is_on_cuda and x.dtype == "float32":
            flags = self.torch.backends.cuda.matmul if kind == "matmul" else self.torch.backends.cudnn
            newer = getattr(flags if kind == "matmul" else getattr(flags, "conv", None), "fp32_precision", None)
            if flags.allow_tf32 if newer is None else newer == "tf32":
                self.draft.allows.append("tf32")
