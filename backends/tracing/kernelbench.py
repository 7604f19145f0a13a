"""Reads a file in KernelBench's form, and scales its problem down by changing the sizes in its code."""

import ast
import inspect
import re
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from functools import cache
from itertools import combinations
from types import CodeType, ModuleType
from typing import Any

from ...spec.errors import UsageError
from .scaling import ELEMENTS, WINDOW, Cost, OnMeta, Sizes, cost_of, halved, tensors_in, torch, trees, with_numbers

_GIVERS = ("get_inputs", "get_init_inputs")
_GROUPS = re.compile(r"group|heads", re.IGNORECASE)
_TUNING = re.compile(r"(?:block|tile|thread|warp|chunk)\w*['\"]?\s*(?::[\w. ]+)?[=:( ]\s*\d+", re.IGNORECASE)
_NUMBER = re.compile(r"(?<![\w.])(\d+)(?:\.0*f?)?(?![\w.])")
_COMMENT = re.compile(r"//.*?\\n")
"""Of C++, in the spelling of a Python string."""
_LEAST_WRITTEN = 4
"""Smaller numbers are in all code, and no size is halved there."""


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
        self.holders = {name: x for name, x in vars(module).items() if name in read and not WINDOW.search(name)}
        self.holders |= {name: getattr(module, name).__code__.co_consts for name in _GIVERS}
        self.sizes: Sizes = {}
        for name, holder in self.holders.items():
            with_numbers(holder, lambda path, n, name=name: self.sizes.setdefault((name, path), n))
        self.written = sorted(
            n for n in _numbers_of_kernel(module, read) & {*self.sizes.values()} if n >= _LEAST_WRITTEN
        )
        with torch.device("meta"), OnMeta():
            self.given = self.arguments()

    def arguments(self) -> dict[str, Any]:
        return dict(inspect.signature(self.module.Model).bind(*self.module.get_init_inputs()).arguments)

    def resize(self, sizes: Sizes) -> None:
        for name in {key[0] for key in sizes if isinstance(key, tuple)}:
            changed = with_numbers(self.holders[name], lambda path, _, name=name: sizes[name, path])
            if name in _GIVERS:
                function = getattr(self.module, name)
                function.__code__ = function.__code__.replace(co_consts=changed)
            else:
                setattr(self.module, name, changed)

    def cost(self, sizes: Sizes, runs: bool) -> Cost:
        self.resize(sizes)
        with torch.device("meta"), OnMeta():
            if any(x != self.given[name] for name, x in self.arguments().items() if WINDOW.search(name)):
                raise ValueError("a window has changed")
            model, example = self.module.Model(*self.module.get_init_inputs()), self.module.get_inputs()
            return cost_of(model, example, runs)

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
        with torch.device("meta"), OnMeta():
            shapes = [tuple(x.shape) for x in tensors_in(self.module.get_inputs())]
            arguments = {name: x for name, x in self.arguments().items() if not tensors_in(x)}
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
    sizes, cost = halved(file.sizes, file.steps, lambda sizes: file.cost(sizes, runs))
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
        example = tuple(trees.tree_map_only(torch.Tensor, torch.Tensor.cuda, example))
    layers = [each for model in made for each in model.modules()]
    if random := [each for each in layers if isinstance(each, torch.nn.modules.dropout._DropoutNd) and each.p]:
        notes.append("its dropout is in eval mode, since a random result cannot be checked")
        for each in random:
            each.eval()
    return {"kernel": made[0], "reference": made[1], "example": example, "notes": notes, "written": written}
