"""Makes a PyTorch model small enough for the oracle.

Sizes are halved, the largest first, and each step is tried on meta tensors, so the real sizes are never allocated.
Equal sizes are halved together, since that is how a bias keeps the length of its channels.
"""

import ast
import copy
import importlib
import inspect
import math
import re
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations
from types import CodeType, ModuleType
from typing import Any

from ...spec.errors import UsageError

torch: Any = importlib.import_module("torch")
_DispatchMode: Any = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode
_trees: Any = importlib.import_module("torch.utils._pytree")

PARAMETERS = 1 << 15
"""The elements that a scaled model's parameters hold, at most."""
ELEMENTS = 1 << 20
"""Of its largest value, with the windows of a convolution or a pool written out. Also of an unscaled module."""
_GIVERS = ("get_inputs", "get_init_inputs")
_WINDOW = re.compile(r"kernel|stride|pad|dilat|pool|window", re.IGNORECASE)
_GROUPS = re.compile(r"group|heads", re.IGNORECASE)
_TUNING = re.compile(r"(?:block|tile|thread|warp|chunk)\w*['\"]?\s*(?::[\w. ]+)?[=:( ]\s*\d+", re.IGNORECASE)
_NUMBER = re.compile(r"(?<![\w.])(\d+)(?:\.0*f?)?(?![\w.])")
_COMMENT = re.compile(r"//.*?\\n")
"""Of C++, in the spelling of a Python string."""
_LEAST_WRITTEN = 4
"""Smaller numbers are in all code, and no size is halved there."""
_PER_GROUP = 4
"""Channels that a group keeps, if it had so many: a norm over one or two hardly depends on them."""

Sizes = dict[Hashable, int]


@dataclass(frozen=True)
class _Cost:
    parameters: int
    largest: int
    per_group: tuple[int, ...]

    def improves_on(self, other: "_Cost") -> bool:
        if any(new < min(old, _PER_GROUP) for new, old in zip(self.per_group, other.per_group, strict=False)):
            return False
        has_fewer = other.parameters > max(PARAMETERS, self.parameters)
        return has_fewer or other.largest > max(ELEMENTS, self.largest)

    @property
    def fits(self) -> bool:
        return self.parameters <= PARAMETERS and self.largest <= ELEMENTS


class _OnMeta(torch.overrides.TorchFunctionMode):
    """Whatever device the code names."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        def moved(item: Any) -> Any:
            if isinstance(item, torch.device) or (isinstance(item, str) and re.fullmatch(r"cpu|cuda(:\d+)?", item)):
                return torch.device("meta")
            return torch.Tensor.to(item, "meta") if isinstance(item, torch.Tensor) else item

        if func in (torch.Tensor.cuda, torch.Tensor.cpu):
            return args[0]
        args, kwargs = _trees.tree_map(moved, (args, kwargs or {}))
        return func(*args, **kwargs)


class _Measuring(_DispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.sizes = [0]

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **kwargs or {})
        name, made = func.overloadpacket.__name__, _tensors(result)
        self.sizes += [x.numel() for x in made]
        if name == "convolution":
            places = made[0].numel() // made[0].shape[1]
            self.sizes.append(places * args[0].shape[1] * math.prod(args[1].shape[2:]))
        elif pool := re.match(r"(?:max|avg)_pool(\d)d", name):
            self.sizes.append(made[0].numel() * math.prod(args[1]) ** (int(pool[1]) // len(args[1])))
        return result


def _tensors(items: Any) -> list[Any]:
    return [x for x in _trees.tree_leaves(items) if isinstance(x, torch.Tensor)]


def _state(module: Any) -> list[Any]:
    return [*module.parameters(), *module.buffers()] if isinstance(module, torch.nn.Module) else []


def _cost(model: Any, example: Sequence[Any], runs: bool) -> _Cost:
    """Its largest value counts as a little larger for each other one, so that cutting one of two equals is progress."""
    with _OnMeta(), torch.no_grad(), _Measuring() as measuring:
        if runs:
            model(*example)
    sizes = sorted([*measuring.sizes, *(x.numel() for x in _tensors(example))])
    per_group = [
        each.num_channels // each.num_groups
        if isinstance(each, torch.nn.GroupNorm)
        else each.in_channels // each.groups
        for each in model.modules()
        if isinstance(each, torch.nn.GroupNorm) or (isinstance(each, torch.nn.modules.conv._ConvNd) and each.groups > 1)
    ]
    return _Cost(sum(x.numel() for x in _state(model)), sizes[-1] + sizes.count(sizes[-1]) - 1, tuple(per_group))


def _half(n: int) -> int:
    """An odd length stays odd, since a problem that has one means it."""
    return n // 2 | n % 2


def _halved(
    sizes: Sizes, steps: Callable[[Sizes], Iterable[Sequence[Hashable]]], cost: Callable[[Sizes], _Cost]
) -> tuple[Sizes, _Cost]:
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


def _with_numbers(item: Any, change: Callable[[tuple[int, ...], int], int], path: tuple[int, ...] = ()) -> Any:
    """Changes each int in it, which is known by its place in nested tuples and lists."""
    if type(item) in (tuple, list):
        return type(item)(_with_numbers(each, change, (*path, at)) for at, each in enumerate(item))
    return change(path, item) if type(item) is int else item


def _globals_read(module: Any, names: Sequence[str]) -> set[str]:
    """By these functions and classes of a file, and by the others there that they name."""
    found, left = set(names), [getattr(module, name) for name in names]
    while left:
        if isinstance(item := left.pop(), CodeType):
            new = set(item.co_names).intersection(vars(module)) - found
            left += [*item.co_consts, *(getattr(module, name) for name in new)]
            found |= new
        elif isinstance(item, type) and item.__module__ == module.__name__:
            left += [*vars(item).values(), *item.__bases__]
        elif inspect.isroutine(item):
            left.append(getattr(inspect.unwrap(item), "__code__", None))
    return found


def _numbers_of_kernel(module: Any, others: Collection[str]) -> set[int]:
    """The whole numbers in a file's code and in its strings of code, but for the sizes of blocks and the `others`."""
    try:
        tree = ast.parse(inspect.getsource(module))
    except (OSError, TypeError):
        return set()
    own, found = _globals_read(module, ["ModelNew"]).difference(others), set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):  # A docstring.
            node.value.value = None
    for statement in reversed(tree.body):
        names = [x for x in ast.walk(statement) if isinstance(x, ast.Name)]
        is_definition = isinstance(statement, ast.FunctionDef | ast.ClassDef)
        made = {statement.name} if is_definition else {x.id for x in names if isinstance(x.ctx, ast.Store)}
        if made and made.isdisjoint(others) and not made.isdisjoint(own):
            own.update({x.id for x in names}.difference(others))  # Such as the source of an extension.
            found.update(map(int, _NUMBER.findall(_TUNING.sub("", _COMMENT.sub("", ast.unparse(statement))))))
    return found


class _File:
    """Its sizes are the whole numbers among its globals, and among the constants of the functions that give inputs.

    A global that only the kernel reads, such as the size of a block, is left alone. So is a size that is `written` into
    the kernel as a number, which would not follow.
    """

    def __init__(self, module: Any) -> None:
        self.module, read = module, _globals_read(module, ("Model", *_GIVERS))
        self.holders = {name: x for name, x in vars(module).items() if name in read and not _WINDOW.search(name)}
        self.holders |= {name: getattr(module, name).__code__.co_consts for name in _GIVERS}
        self.sizes: Sizes = {}
        for name, holder in self.holders.items():
            _with_numbers(holder, lambda path, n, name=name: self.sizes.setdefault((name, path), n))
        self.written = sorted(
            n for n in _numbers_of_kernel(module, read) & {*self.sizes.values()} if n >= _LEAST_WRITTEN
        )
        with torch.device("meta"), _OnMeta():
            self.given = self.arguments()

    def arguments(self) -> dict[str, Any]:
        return dict(inspect.signature(self.module.Model).bind(*self.module.get_init_inputs()).arguments)

    def resize(self, sizes: Sizes) -> None:
        for name in {key[0] for key in sizes if isinstance(key, tuple)}:
            changed = _with_numbers(self.holders[name], lambda path, _, name=name: sizes[name, path])
            if name in _GIVERS:
                function = getattr(self.module, name)
                function.__code__ = function.__code__.replace(co_consts=changed)
            else:
                setattr(self.module, name, changed)

    def cost(self, sizes: Sizes, runs: bool) -> _Cost:
        self.resize(sizes)
        with torch.device("meta"), _OnMeta():
            if any(x != self.given[name] for name, x in self.arguments().items() if _WINDOW.search(name)):
                raise ValueError("a window has changed")
            model, example = self.module.Model(*self.module.get_init_inputs()), self.module.get_inputs()
            return _cost(model, example, runs)

    def steps(self, sizes: Sizes) -> Iterator[Sequence[Hashable]]:
        free = [key for key, n in sizes.items() if n >= 4 and self.sizes[key] not in self.written]
        groups = [key for key in free if _GROUPS.search(str(key))]
        lengths = [key for key in free if key not in groups]
        lengths.sort(key=lambda key: -sizes[key])
        classes = [
            [key for key in lengths if self.sizes[key] == n] for n in dict.fromkeys(map(self.sizes.get, lengths))
        ]
        for keys in classes:
            yield keys
            if groups:
                yield keys + groups
        yield from (first + second for first, second in combinations(classes, 2))
        for keys in classes:
            yield from (part for count in (1, 2, 3) if count < len(keys) for part in combinations(keys, count))

    def described(self, sizes: Sizes) -> dict[str, Any]:
        self.resize(sizes)
        with torch.device("meta"), _OnMeta():
            shapes = [tuple(x.shape) for x in _tensors(self.module.get_inputs())]
            arguments = {name: x for name, x in self.arguments().items() if not _tensors(x)}
        return arguments | {f"input {at}" if len(shapes) > 1 else "the input": x for at, x in enumerate(shapes, 1)}


def _note(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    changes = [f"{name} from {old} to {after[name]}" for name, old in before.items() if old != after[name]]
    return [f"scaled down: {'; '.join(changes)}"] if changes else []


@cache
def _scale(module: ModuleType) -> tuple[list[str], list[int]]:
    """The notes, and the sizes in the kernel's code. The file keeps the new sizes, since its models may read them."""
    file, runs = _File(module), True
    try:
        file.cost(file.sizes, runs)
    except Exception:  # It reads values, which the tracer will say with the line. Its inputs must still be small.
        runs = False
    before = file.described(file.sizes)
    sizes, cost = _halved(file.sizes, file.steps, lambda sizes: file.cost(sizes, runs))
    notes = _note(before, file.described(sizes))
    most = (2 if file.written else 16) * ELEMENTS  # Every case may have to keep what is written.
    if cost.parameters > ELEMENTS or cost.largest > most:
        written = f", since ModelNew has {' and '.join(map(str, file.written))} in its code" if file.written else ""
        raise UsageError(
            f"cannot scale {module.__name__} down: at the least, its parameters hold {cost.parameters:,} elements "
            f"and its largest value {cost.largest:,}{written}; give it smaller sizes"
        )
    return notes, file.written


def kernelbench_entry(module: Any) -> dict[str, Any]:
    """The `kernel`, `reference` and `example` of a file in KernelBench's form, and `notes` on what was changed."""
    if missing := [name for name in ("Model", "ModelNew", *_GIVERS) if not hasattr(module, name)]:
        raise UsageError(f"a file in KernelBench's form also needs {', '.join(missing)}")
    (scaled, written), made = _scale(module), []
    notes = list(scaled)
    for make in (lambda: module.ModelNew(*module.get_init_inputs()), lambda: module.Model(*module.get_init_inputs())):
        torch.manual_seed(0)
        made.append(make())
    example = tuple(module.get_inputs())
    if torch.cuda.is_available():
        made = [model.cuda() for model in made]
        example = tuple(_trees.tree_map_only(torch.Tensor, torch.Tensor.cuda, example))
    layers = [each for model in made for each in model.modules()]
    if random := [each for each in layers if isinstance(each, torch.nn.modules.dropout._DropoutNd) and each.p]:
        notes.append("its dropout is in eval mode, since a random result cannot be checked")
        for each in random:
            each.eval()
    return {"kernel": made[0], "reference": made[1], "example": example, "notes": notes, "written": written}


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
        yield from ((each, name, x) for name, x in list(vars(each).items()) if not _WINDOW.search(name))


def _cut_module(module: Any, sizes: Sizes, is_real: bool) -> Any:
    tensors = [*_state(module), *(x for _, _, x in _attributes(module) if isinstance(x, torch.Tensor))]
    cut = copy.deepcopy(module, {id(x): _cut(x, sizes, is_real) for x in tensors})
    for owner, name, x in _attributes(cut):
        vars(owner)[name] = _with_numbers(x, lambda _, n: sizes.get(n, n))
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

    def cost(sizes: Sizes) -> _Cost:
        inputs = _trees.tree_map_only(torch.Tensor, lambda x: _cut(x, sizes, is_real=False), example)
        found = _cost(_cut_module(reference, sizes, is_real=False), inputs, runs=True)
        return _Cost(found.parameters, 0, found.per_group)  # The example's other axes are free, and are cut later.

    try:
        sizes, least = _halved({n: n for n in lengths | numbers}, steps, cost)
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
        _trees.tree_map_only(torch.Tensor, lambda x: _cut_argument(x, sizes), example),
        [f"scaled down: copies of the modules have their lengths cut from {changes}"],
    )
