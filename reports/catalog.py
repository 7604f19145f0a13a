"""The text of `opconform list` and `opconform explain`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import isfinite
from textwrap import indent

from ..spec.describe import accuracy_in_words, signature_in_words
from ..spec.dtypes import GROUPS, Array, DType
from ..spec.literals import show_array
from ..spec.op import FileReference, OpSpec
from ..spec.shapes import RULES_IN_WORDS

_WIDEST_COLUMN = 52


def dtypes_in_words(dtypes: Sequence[DType]) -> str:
    left, words = list(dtypes), []
    for group, members in GROUPS.items():
        if set(members) <= set(left):
            words.append(group)
            left = [dtype for dtype in left if dtype not in members]
    return ", ".join([*words, *map(str, left)])


def listing(specs: Iterable[OpSpec]) -> Iterator[str]:
    rows = [
        (
            spec.family,
            signature_in_words(spec),
            spec.accuracy.kind.replace("_", " "),
            dtypes_in_words(spec.dtypes),
        )
        for spec in specs
    ]
    widths = [min(max(map(len, column)), _WIDEST_COLUMN) for column in zip(*rows, strict=True)]
    for row in sorted(rows):
        yield "  ".join(text.ljust(width) for text, width in zip(row, widths, strict=True)).rstrip()


def _grouped(pairs: Iterable[tuple[DType, str]]) -> Iterator[str]:
    dtypes: dict[str, list[DType]] = defaultdict(list)
    for dtype, text in pairs:
        dtypes[text].append(dtype)
    return (f"  {dtypes_in_words(members)}: {text}" for text, members in dtypes.items())


def _shown(array: Array) -> str:
    """Brackets alone do not tell one empty array from another."""
    return show_array(array) if array.size or array.ndim == 1 else f"empty{array.shape}"


def _finite_in_words(spec: OpSpec, dtype: DType) -> str:
    limit = spec.finite_limit(dtype.component)
    below = f" and under {limit:.5g} in size" if isfinite(limit) else ""
    return f"each input is zero, or normal{below}; no value leaves the normal range"


def explanation(spec: OpSpec) -> Iterator[str]:
    yield f"{signature_in_words(spec)}{f': {spec.summary}' if spec.summary else ''}"
    yield f"\ndtypes: {', '.join(map(str, spec.dtypes))}"
    yield from ("\noperands", *(f"  {operand}" for operand in spec.signature.operands))
    if spec.formula:
        for name, text in spec.formula.texts.items():
            yield f"\nformula{f' (variant={name!r})' if name else ''}\n{indent(text.strip(), '  ')}"
    else:
        written = f"{spec.inputs[0]}, and returns it" if spec.in_place else "nothing; the result is new memory"
        yield from (f"\nshape: {RULES_IN_WORDS[spec.shape]}", f"writes: {written}")
    if isinstance(spec.reference, FileReference):
        yield f"reference: {spec.reference.file}:{spec.reference.function}"
    edges = (
        (
            dtype,
            "; ".join(f"{name} = {' | '.join(f.text for f in formulas)}" for name, formulas in edge.items()),
        )
        for dtype in spec.dtypes
        for edge in spec.edges[dtype]
    )
    examples: dict[int, str] = {}
    for dtype in reversed(spec.dtypes):
        for example in spec.examples[dtype]:
            arguments = [*map(_shown, example.inputs), *(f"{k}={v!r}" for k, v in example.attrs.items())]
            examples[example.line] = (
                f"  {spec.name}({', '.join(arguments)}) = {', '.join(map(_shown, example.results))}  ({dtype})"
            )
    sections = {
        "accepted": _grouped((dtype, accuracy_in_words(spec, dtype)) for dtype in spec.dtypes),
        "wider limits": [
            *(f"  {name}: {limit:g} ULP" for name, limit in spec.accuracy.wider.items()),
            *(f"  {name}: plus {extra.text} ULP" for name, extra in spec.extras.items() if name != "always"),
        ],
        "domain": _grouped((d, each.text) for d in spec.dtypes for each in (*spec.domain[d], *spec.size_domain[d])),
        "with finite_inputs declared": _grouped((d, _finite_in_words(spec, d)) for d in spec.dtypes if d.is_inexact),
        "edges": _grouped(edges),
        "examples": (examples[line] for line in sorted(examples)),
    }
    for title, lines in sections.items():
        if body := list(lines):
            yield from (f"\n{title}", *body)
    yield f"\nspec: {spec.file}"
