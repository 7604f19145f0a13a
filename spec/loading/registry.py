"""Finds spec files and resolves `like` and `reference` between them."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ..dtypes import DType, parse_dtypes
from ..errors import SpecError, UsageError, unknown
from ..formulas import dimensions
from ..formulas.expressions import OPERATORS
from ..formulas.formula import RANDOM_OPS, called_ops
from ..formulas.functions import USES, is_function
from ..gradients import rules
from ..gradients.backward import backward_of
from ..gradients.reverse import NotDifferentiable
from ..op import FileReference, OpSpec
from ..primitives import PRIMITIVES
from ..program import BACKWARD, REQUIRES_GRAD
from ..schema import Accuracy, OpFile
from .checking import check_spec
from .formula_checking import check_formula, declared_operands, full_signature
from .validation import validate
from .yaml_reader import BUILTIN_FOLDER, Document, read_documents

EXCEPT = "!"
"""Before a glob, it leaves those ops out."""

MAX_LIKE_CHAIN = 32
MAX_CALL_CHAIN = 4

_NEVER_INHERITED = ("op", "format", "summary", "like", "examples")
_IN_SYNTAX = {*RANDOM_OPS, *(op for each in OPERATORS.values() for op in (each.op, each.in_place))}
"""Operators and random programs stand for these, so no spec can take their names."""


class Registry(Mapping[str, OpSpec]):
    """Specs by op name. Built-in ones are checked on first use, which keeps start-up short.

    It also holds each op's backward pass, but does not list those.
    """

    def __init__(self, documents: Iterable[Document], base: "Registry | None" = None) -> None:
        """The documents add to those of `base`."""
        self._files: dict[str, tuple[Document, OpFile]] = dict(base._files) if base else {}
        self._specs: dict[str, OpSpec] = {}
        self._being_checked: list[str] = []
        for document in documents:
            fields = validate(document)
            first, _ = self._files.get(fields.op, (None, fields))
            # A user's spec may be older than the built-in op of its name, so it takes that one's place.
            if first and (not first.is_builtin or fields.op in _IN_SYNTAX):
                where = "built in" if first.is_builtin else f"defined in {first.file}"
                raise document.error(("op",), f"the op {fields.op!r} is already {where}; choose another name")
            self._files[fields.op] = document, fields
        self._users_ops = frozenset(name for name, (document, _) in self._files.items() if not document.is_builtin)
        for name in self._files:
            if name in self._users_ops:
                self.require(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)

    def __getitem__(self, name: str) -> OpSpec:
        if name in self._specs:  # The oracle asks at every node.
            return self._specs[name]
        forward = self._forward_of(name)
        if self._defers(forward or name):
            self._specs[name] = builtin_specs()[name]
        elif forward:
            self._specs[name] = backward_of(self[forward], name, builtin_specs())
        else:
            document, (fields, reference) = self._files[name][0], self._resolve(name, ())
            if name in self._being_checked or len(self._being_checked) > MAX_CALL_CHAIN:
                raise document.error(
                    ("formula",), f"formulas call each other in a circle or past {MAX_CALL_CHAIN} steps"
                )
            self._being_checked.append(name)
            try:
                if fields.formula is None:
                    spec = check_spec(document, fields, reference)
                else:
                    spec = check_formula(document, fields, self, self._users_ops)
            finally:
                self._being_checked.pop()
            self._specs[name] = spec
        return self._specs[name]

    def _defers(self, name: str) -> bool:
        """A built-in spec means the built-in ops by the names in it, whichever of them a user has replaced."""
        return self._files[name][0].is_builtin and self is not builtin_specs()

    def __contains__(self, name: object) -> bool:
        return name in self._files or bool(self._forward_of(str(name)))

    def _forward_of(self, name: str) -> str:
        """Empty unless the name is that of a derived backward pass."""
        forward = name.removesuffix(BACKWARD)
        return forward if forward in self._files and name not in self._files else ""

    def backward_names(self) -> list[str]:
        """Including those of ops that turn out to have no backward pass."""
        return [name + BACKWARD for name in self if name + BACKWARD not in self._files]

    def is_defined(self, name: str) -> bool:
        """False for the backward pass of an op that has none."""
        try:
            return not self._forward_of(name) or bool(self[name])
        except NotDifferentiable:
            return False

    def require(self, name: str) -> OpSpec:
        if name not in self:
            raise UsageError(unknown("op", name, self))
        return self[name]

    def dtypes(self, name: str) -> Sequence[DType]:
        """Read off the text, which spares checking the spec."""
        if self._forward_of(name):
            return self[name].dtypes
        return parse_dtypes(self._resolve(name, ())[0].dtypes or [])

    def users(self) -> list[OpSpec]:
        """The specs that are not built in."""
        return [self[name] for name, (document, _) in self._files.items() if not document.is_builtin]

    def matching(self, patterns: Sequence[str], implemented: Collection[str] = ()) -> list[str]:
        """A backward pass is among them if a pattern says "backward", or if it is `implemented` by name."""
        names = [*self, *self.backward_names()]
        for glob in (pattern.removeprefix(EXCEPT) for pattern in patterns):
            if not any(fnmatchcase(name, glob) for name in names):
                raise UsageError(unknown("op", glob, self) + " (an op of your own needs --spec)")
        asked = [pattern for pattern in patterns if "backward" in pattern and not pattern.startswith(EXCEPT)]
        for name in filter(self._forward_of, asked):
            self.require(name)
        wanted = [x for x in names if x in self._files or x in implemented or (asked and is_chosen(x, asked))]
        return sorted(name for name in wanted if is_chosen(name, patterns) and self.is_defined(name))

    def signatures(self) -> dict[str, dict[str, Any]]:
        """What a worker, which reads no YAML, must know of each op."""
        signatures = {}
        for name in self:
            document, fields = self._files[name][0], self._resolve(name, ())[0]
            is_program = fields.formula is not None
            uses = self._uses(name) if is_program else set()
            signature = full_signature(document, fields) if is_program else fields.signature
            assert signature, "checked when the spec was loaded"
            signatures[name] = {
                "inputs": signature.inputs,
                "defaults": {key: attribute.default for key, attribute in signature.attrs.items()},
                "in_place": fields.mutates is not None,
                "is_program": is_program,
                "has_variants": isinstance(fields.formula, dict),
                "uses": sorted({op for op, _ in uses}),
                "is_custom": any(is_custom for _, is_custom in uses) if is_program else not document.is_builtin,
                "plain_mode": self.plain_mode(name),
                "passes_list": bool(signature.passes_list),
                "is_reduction": fields.shape == "reduce",
                "implied": [key for key, attribute in signature.attrs.items() if attribute.implied],
                "optional": sum(getattr(x, "default", None) is not None for x in (fields.operands or {}).values()),
            }
        for name in self.backward_names():
            signatures[name] = self._of_backward(name, signatures[self._forward_of(name)])
        return signatures

    def _of_backward(self, name: str, forward: dict[str, Any]) -> dict[str, Any]:
        """All other built-in ops have one upstream gradient, which spares checking their specs."""
        upstream: Sequence[str] = ["grad"]
        if (op := self._forward_of(name)) in (*self._users_ops, "broadcast_arrays") and self.is_defined(name):
            upstream = self[name].inputs[len(forward["inputs"]) :]
        return forward | {
            "inputs": [*upstream, *forward["inputs"]],
            "defaults": forward["defaults"] | {REQUIRES_GRAD: None},
            "in_place": False,
            "is_program": True,
            "uses": sorted({*(forward["uses"] if forward["is_program"] else [op]), *rules.USES}),
            "plain_mode": "fused",
            "implied": [*forward["implied"], REQUIRES_GRAD],
            "upstream": len(upstream),
        }

    def plain_mode(self, name: str) -> str:
        """A function named after a composite is its fused kernel. A formula that wraps one node is no composite."""
        if self._forward_of(name):
            return "fused"
        fields = self._resolve(name, ())[0]
        return "eager" if fields.formula is None or name in PRIMITIVES or fields.accuracy == "exact" else "fused"

    def _uses(self, name: str) -> set[tuple[str, bool]]:
        """The single ops and claimed primitives that it comes down to, each with whether it is a user's.

        They are read off the text, since checking every built-in formula would slow each start.
        """
        if name not in self._files:
            return {(name, False)}
        if self._defers(name):
            return builtin_specs()._uses(name)
        fields = self._resolve(name, ())[0]
        if fields.formula is None:
            return {(name, not self._files[name][0].is_builtin)}
        texts = fields.formula.values() if isinstance(fields.formula, dict) else [fields.formula]
        names = {op for text in texts for op in called_ops(text)}
        functions = {name for name in names if is_function(name, self._users_ops)}
        called = {op for op in names - functions if op in self and op not in PRIMITIVES}
        called.update(op for function in functions for op in USES.get(function, ()))
        if fields.tables:
            called.add("table")
        attributes = fields.signature.attrs if fields.signature else ()
        called |= dimensions.ops_used(declared_operands(self._files[name][0], fields), attributes)
        is_copied = isinstance(given := fields.accuracy, Accuracy) and (
            given.intermediates or given.statistics or given.input_ulp
        )
        single = (used for op in called for used, _ in self._uses(op) if used in self)
        if is_copied and any(self._resolve(used, ())[0].mutates for used in single):
            called.add("assign")  # It stores the widened or moved copy of a written operand.
        if fields.random:
            called.update(RANDOM_OPS)
        return {used for op in called for used in self._uses(op)}

    def _resolve(self, name: str, children: tuple[str, ...]) -> tuple[OpFile, str | FileReference]:
        if self._defers(name):
            return builtin_specs()._resolve(name, ())
        document, fields = self._files[name]
        reference: str | FileReference | None = None
        if fields.reference:
            if fields.combine:
                raise document.error(("reference",), "give either 'reference' or 'combine'")
            from_table = fields.reference == name and document.is_builtin
            reference = name if from_table else _file_reference(document, fields.reference)
        if fields.like:
            if fields.like not in self._files:
                raise document.error(("like",), unknown("op", fields.like, self))
            if fields.like == name and name in builtin_specs() and not document.is_builtin:
                parent, inherited = builtin_specs()._resolve(name, ())
            elif fields.like in (*children, name) or len(children) >= MAX_LIKE_CHAIN:
                raise document.error(("like",), f"'like' goes in a circle or past {MAX_LIKE_CHAIN} steps")
            else:
                parent, inherited = self._resolve(fields.like, (*children, name))
            fields = _inherit(document, fields, parent, reference is not None)
            reference = reference or inherited
        if not reference and not (fields.combine or fields.formula is not None or document.is_builtin):
            raise document.error((), "a new op needs 'formula', 'reference: file.py:function', 'like' or 'combine'")
        return fields, reference or name


def _file_reference(document: Document, text: str) -> FileReference:
    file, _, function = (part.strip() for part in text.rpartition(":"))
    if not file.endswith(".py") or not function.isidentifier():
        raise document.error(("reference",), f"a reference looks like file.py:function, not {text!r}")
    path = document.file.parent / file
    if not path.is_file():
        raise document.error(("reference",), f"{path} does not exist")
    return FileReference(path.resolve(), function)


def _inherit(document: Document, fields: OpFile, parent: OpFile, own_reference: bool) -> OpFile:
    """Fills the gaps in `fields` from `parent`, whose formulas get the child's operand names."""
    names: dict[str, str] = {}
    if fields.signature and parent.signature:
        if len(fields.signature.inputs) != len(parent.signature.inputs):
            raise document.error(("signature",), f"{parent.op} has {len(parent.signature.inputs)} operand(s)")
        names = dict(zip(parent.signature.inputs, fields.signature.inputs, strict=True))

    def renamed(value: Any) -> Any:
        if isinstance(value, str):
            return re.sub(r"\b[A-Za-z]\w*", lambda word: names.get(word[0], word[0]), value)
        if isinstance(value, dict):
            return {names.get(key, key): renamed(item) for key, item in value.items()}
        return [renamed(item) for item in value] if isinstance(value, list) else value

    parent = replace(parent, **{key: renamed(getattr(parent, key)) for key in ("domain", "edges", "mutates")})
    if isinstance(parent.accuracy, Accuracy):
        formulas = {key: renamed(getattr(parent.accuracy, key)) for key in ("special", "extra")}
        parent = replace(parent, accuracy=replace(parent.accuracy, **formulas))
    if own_reference:
        # Another function need not turn where its parent does.
        parent = replace(parent, combine=None, monotonic=None)
    gaps = [key for key in OpFile.__struct_fields__ if key not in _NEVER_INHERITED and getattr(fields, key) is None]
    return replace(fields, **{key: getattr(parent, key) for key in gaps})


def spec_files(place: Path) -> list[Path]:
    if place.is_file():
        return [place]
    if not place.is_dir():
        raise UsageError(f"the spec folder {place} does not exist")
    files = sorted(
        file
        for file in place.rglob("*")
        if file.suffix.lower() in (".yaml", ".yml")
        and not any(part.startswith(".") for part in file.relative_to(place).parts)
    )
    if not files:
        raise UsageError(f"the spec folder {place} holds no .yaml file")
    return files


@cache
def builtin_specs() -> Registry:
    return Registry(document for file in spec_files(BUILTIN_FOLDER) for document in read_documents(file))


def load_specs(places: Iterable[str | PathLike[str]] = ()) -> Registry:
    """The built-in specs, and those in the given folders or files."""
    files = {file.resolve(): file for place in places for file in spec_files(Path(place))}
    if not files:
        return builtin_specs()
    documents: list[Document] = []
    for file in files.values():
        if not (found := read_documents(file)):
            raise SpecError(file, 1, "the file holds no spec")
        documents += found
    return Registry(documents, builtin_specs())


def is_chosen(op: str, patterns: Sequence[str]) -> bool:
    """By the globs of `--op`. With none, or only those that leave ops out, any other op is."""
    left_out = [pattern.removeprefix(EXCEPT) for pattern in patterns if pattern.startswith(EXCEPT)]
    wanted = [pattern for pattern in patterns if not pattern.startswith(EXCEPT)] or ["*"]
    return any(fnmatchcase(op, glob) for glob in wanted) and not any(fnmatchcase(op, glob) for glob in left_out)
