"""Makes a PyTorch model small enough for the oracle.

Sizes are halved, the largest first, and each step is tried on meta tensors, so the real sizes are never allocated.
Equal sizes are halved together, since that is how a bias keeps the length of its channels.
"""

import copy
import importlib
import math
import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ...spec.errors import UsageError

torch: Any = importlib.import_module("torch")
_DispatchMode: Any = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode
trees: Any = importlib.import_module("torch.utils._pytree")

PARAMETERS = 1 << 15
"""The elements that a scaled model's parameters hold, at most."""
ELEMENTS = 1 << 20
"""Of its largest value, with the windows of a convolution or a pool written out. Also of an unscaled module."""
WINDOW = re.compile(r"kernel|stride|pad|dilat|pool|window", re.IGNORECASE)
_PER_GROUP = 4
"""Channels that a group keeps, if it had so many: a norm over one or two hardly depends on them."""

Sizes = dict[Hashable, int]


@dataclass(frozen=True)
class Cost:
    parameters: int
    largest: int
    per_group: tuple[int, ...]

    def improves_on(self, other: "Cost") -> bool:
        if any(new < min(old, _PER_GROUP) for new, old in zip(self.per_group, other.per_group, strict=False)):
            return False
        has_fewer = other.parameters > max(PARAMETERS, self.parameters)
        return has_fewer or other.largest > max(ELEMENTS, self.largest)

    @property
    def fits(self) -> bool:
        return self.parameters <= PARAMETERS and self.largest <= ELEMENTS


class OnMeta(torch.overrides.TorchFunctionMode):
    """Whatever device the code names."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def moved(item: Any) -> Any:
            if isinstance(item, torch.device) or (isinstance(item, str) and re.fullmatch(r"cpu|cuda(:\d+)?", item)):
                return torch.device("meta")
            return torch.Tensor.to(item, "meta") if isinstance(item, torch.Tensor) else item

        if func in (torch.Tensor.cuda, torch.Tensor.cpu):
            return args[0]
        args, kwargs = trees.tree_map(moved, (args, kwargs or {}))
        return func(*args, **kwargs)


class _Measuring(_DispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.sizes = [0]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        name, made = func.overloadpacket.__name__, tensors_in(result)
        self.sizes += [x.numel() for x in made]
        if name == "convolution":
            places = made[0].numel() // made[0].shape[1]
            self.sizes.append(places * args[0].shape[1] * math.prod(args[1].shape[2:]))
        elif pool := re.match(r"(?:max|avg)_pool(\d)d", name):
            self.sizes.append(made[0].numel() * math.prod(args[1]) ** (int(pool[1]) // len(args[1])))
        return result


def tensors_in(items: Any) -> list[Any]:
    return [x for x in trees.tree_leaves(items) if isinstance(x, torch.Tensor)]


def _state(module: Any) -> list[Any]:
    return [*module.parameters(), *module.buffers()] if isinstance(module, torch.nn.Module) else []


def cost_of(model: Any, example: Sequence[Any], runs: bool) -> Cost:
    """Its largest value counts as a little larger for each other one, so that cutting one of two equals is progress."""
    with OnMeta(), torch.no_grad(), _Measuring() as measuring:
        if runs:
            model(*example)
    sizes = sorted([*measuring.sizes, *(x.numel() for x in tensors_in(example))])
    per_group = [
        each.num_channels // each.num_groups
        if isinstance(each, torch.nn.GroupNorm)
        else each.in_channels // each.groups
        for each in model.modules()
        if isinstance(each, torch.nn.GroupNorm) or (isinstance(each, torch.nn.modules.conv._ConvNd) and each.groups > 1)
    ]
    return Cost(sum(x.numel() for x in _state(model)), sizes[-1] + sizes.count(sizes[-1]) - 1, tuple(per_group))


def _half(n: int) -> int:
    """An odd length stays odd, since a problem that has one means it."""
    return n // 2 | n % 2


def halved(
    sizes: Sizes, steps: Callable[[Sizes], Iterable[Sequence[Hashable]]], cost: Callable[[Sizes], Cost]
) -> tuple[Sizes, Cost]:
    """Takes the first step that helps, until it fits or none does. A step is the sizes that are halved together."""
    now = cost(sizes)
    while not now.fits:
        for step in steps(sizes):
            tried = sizes | {key: _half(sizes[key]) for key in step}
            try:
                then = cost(tried)
            except Exception:  # The model refuses these sizes, in whatever way it likes.
                continue
            if then.improves_on(now):
                sizes, now = tried, then
                break
        else:
            break
    return sizes, now


def with_numbers(item: Any, change: Callable[[tuple[int, ...], int], int], path: tuple[int, ...] = ()) -> Any:
    """Changes each int in it, which is known by its place in nested tuples and lists."""
    if type(item) in (tuple, list):
        return type(item)(with_numbers(each, change, (*path, at)) for at, each in enumerate(item))
    return change(path, item) if type(item) is int else item


def _cut(tensor: Any, sizes: Sizes, is_real: bool) -> Any:
    shape = [sizes.get(n, n) for n in tensor.shape]
    if is_real:
        cut = tensor.detach()[tuple(map(slice, shape))].clone()
    else:
        cut = torch.empty(shape, dtype=tensor.dtype, device="meta")
    kind = torch.nn.Parameter if isinstance(tensor, torch.nn.Parameter) else torch.Tensor.requires_grad_
    return kind(cut, tensor.requires_grad)


def _attributes(module: Any) -> Iterator[tuple[Any, str, Any]]:
    for each in module.modules():
        yield from ((each, name, x) for name, x in list(vars(each).items()) if not WINDOW.search(name))


def _cut_module(module: Any, sizes: Sizes, is_real: bool) -> Any:
    tensors = [*_state(module), *(x for _, _, x in _attributes(module) if isinstance(x, torch.Tensor))]
    cut = copy.deepcopy(module, {id(x): _cut(x, sizes, is_real) for x in tensors})
    for owner, name, x in _attributes(cut):
        vars(owner)[name] = with_numbers(x, lambda _, n: sizes.get(n, n))
    return cut


def _cut_argument(tensor: Any, sizes: Sizes) -> Any:
    """Integers may be indices, so they stay under each length that they were under."""
    cut = _cut(tensor, sizes, is_real=True)
    if cut.dtype in (torch.int32, torch.int64) and cut.numel():
        top = int(cut.max())
        if bounds := [new for old, new in sizes.items() if isinstance(old, int) and new <= top < old]:
            return torch.where(cut < 0, cut, cut % min(bounds))
    return cut


def scaled_down(kernel: Any, reference: Any, example: Sequence[Any]) -> tuple[Any, Any, Sequence[Any], list[str]]:
    """Copies of two modules with shorter parameters and attributes to match, the example for those, and notes."""
    count = sum(x.numel() for x in _state(reference))
    if count <= ELEMENTS:
        return kernel, reference, example, []
    refusal = f"the reference's parameters hold {count:,} elements, and the limit is {ELEMENTS:,}; build a smaller one"
    if not isinstance(kernel, torch.nn.Module):
        raise UsageError(f"{refusal}, since only a kernel that is a module can be scaled down with it")
    lengths = {n for x in _state(reference) for n in (x.shape[:2] if x.ndim > 2 else x.shape)}
    numbers = {x for _, _, x in _attributes(reference) if type(x) is int}

    def steps(sizes: Sizes) -> Iterator[Sequence[Hashable]]:
        """The longest few, and perhaps one number that is no length of a parameter, such as a head's depth."""
        longest = sorted((n for n in lengths if sizes[n] >= 16), key=lambda n: (-sizes[n], -n))
        others = sorted((n for n in numbers - lengths if sizes[n] >= 4), key=lambda n: (-sizes[n], -n))
        for count in range(1, len(longest) + 1):
            yield longest[:count]
            yield from ([*longest[:count], other] for other in others)

    def cost(sizes: Sizes) -> Cost:
        inputs = trees.tree_map_only(torch.Tensor, lambda x: _cut(x, sizes, is_real=False), example)
        found = cost_of(_cut_module(reference, sizes, is_real=False), inputs, runs=True)
        return Cost(found.parameters, 0, found.per_group)  # The example's other axes are free, and are cut later.

    try:
        sizes, least = halved({n: n for n in lengths | numbers}, steps, cost)
    except Exception as error:
        raise UsageError(f"{refusal}, since it does not run on meta tensors: {error}") from error
    if least.parameters > ELEMENTS:
        raise UsageError(f"{refusal}, since it does not run with shorter parameters")
    changes = ", ".join(
        f"{old} to {sizes[old]}" for old in sorted(lengths | numbers, reverse=True) if sizes[old] != old
    )
    return (
        _cut_module(kernel, sizes, is_real=True),
        _cut_module(reference, sizes, is_real=True),
        trees.tree_map_only(torch.Tensor, lambda x: _cut_argument(x, sizes), example),
        [f"scaled down: copies of the modules have their lengths cut from {changes}"],
    )
