"""Collects what a reference takes and writes, and turns its terms into a formula."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from string import Formatter
from typing import Any

from ...spec.dtypes import Array
from .torch_lengths import Length, SymbolicLengths, is_symbolic
from .torch_terms import Indices, Term, Unsayable
from .traced import Traced, tidied

_LONG = 70
"""Characters, past which a value gets a statement of its own."""


@dataclass(frozen=True)
class _Use:
    """Of an integer argument, as indices."""

    below: Length
    sentinel: int | None
    is_filtered: bool


def _terms_in(item: Any) -> Iterator[Term]:
    if isinstance(item, Term):
        yield item
    elif isinstance(item, tuple | list):
        for each in item:
            yield from _terms_in(each)


def _read_by(term: Term) -> Iterator[Term]:
    """Each as often as the template names it."""
    fields = [name for _, name, _, _ in Formatter().parse(term.template) if name is not None]
    return _terms_in([term.args[int(name) if name else at] for at, name in enumerate(fields)])


class Draft:
    def __init__(self, taken: Sequence[str]) -> None:
        self.lengths = SymbolicLengths()
        self.operands: dict[str, Term] = {}
        self.memory: dict[str, Term] = {}
        """What each operand holds, after the composites that write it."""
        self.domain: list[str] = []
        self.allows: list[str] = []
        self.compared: dict[str, int] = {}
        """A negative number that an integer argument is compared with."""
        self.distinct: set[str] = set()
        self._taken = set(taken)
        self._tables: dict[Term, Array] = {}
        self._uses: dict[str, list[_Use]] = {}
        self._in_order: list[Term] = []
        """The calls that write, and the reads after them."""
        self._writing: list[Term] = []

    def _name(self, stem: str) -> str:
        name = next(name for number in count(1) if (name := f"{stem}{number}") not in self._taken)
        self._taken.add(name)
        return name

    def operand(self, name: str, shape: Sequence[int], dtype: str, is_fixed: bool) -> Term:
        lengths = []
        for axis, n in enumerate(shape):
            dimension = f"{name}_{axis}"
            while dimension in self._taken:
                dimension += "_"
            self._taken.add(dimension)
            lengths.append(n if is_fixed or not n else self.lengths.new(dimension, n))
        term = Term(self.lengths, name, (), tuple(lengths), dtype)
        term.indices = None if term.is_float or dtype == "bool" else Indices(name)
        self.operands[name] = self.memory[name] = term
        return term

    def table(self, values: Array) -> Term:
        term = Term(self.lengths, self._name("table"), (), values.shape, values.dtype.name)
        if values.dtype.kind in "iu" and values.size and values.min() >= 0:
            term.indices = Indices(below=int(values.max()) + 1)
        self._tables[term] = values
        return term

    def name_of(self, term: Term) -> str | None:
        """Of the operand that holds it now."""
        return next((name for name, held in self.memory.items() if held is term), None)

    def written_by(self, call: Term, name: str) -> Term:
        """What an operand holds after a composite that is passed it by name, and writes it."""
        after = Term(self.lengths, f"identity({name})", (), self.memory[name].shape, self.memory[name].dtype)
        self._in_order += [call, after]
        self._writing.append(call)
        self.memory[name] = after
        return after

    def as_indices(self, term: Term, length: Length, sentinel: int | None = None, wraps: bool = False) -> Term:
        """Notes that it indexes an axis of that length. If it `wraps`, a negative index counts from the end."""
        known = term.indices or Indices()
        if known.operand:
            self._uses.setdefault(known.operand, []).append(_Use(length, sentinel, known.is_filtered))
        elif known.below is not None and self.lengths.example(known.below) <= self.lengths.example(length):
            self.lengths.at_least(length, known.below)
        if term.dtype not in ("int32", "int64"):
            term = term.astype("int64")
        return term.then("where({0} < 0, {0} + {1}, {0})", length) if wraps and not term.indices else term

    def _bounds(self, name: str) -> dict[str, Any]:
        uses = self._uses[name]
        below = uses[0].below
        for use in uses[1:]:
            below = self.lengths.smaller(use.below, below)
        if not self.lengths.now(below).is_polynomial() or self.lengths.now(below).as_numer_denom()[1] != 1:
            below = self.lengths.fix(below)
        sentinels = {self.compared.get(name) if use.is_filtered else use.sentinel for use in uses}
        found: dict[str, Any] = {"below": below}
        if name in self.distinct:
            if not self.lengths.at_least(below, self.operands[name].size):
                raise Unsayable(f"a write through {name}, where the result is open if an index occurs twice")
            found["holds"] = "distinct"
        if len(sentinels) == 1 and None not in sentinels:
            found["sentinel"] = sentinels.pop()
        return found

    def _dimension(self, length: Length) -> int | str:
        text = tidied(self.lengths.text(length))
        return int(text) if text.isdecimal() else text

    def finished(self, results: Sequence[Term], finals: dict[str, Term]) -> Traced:
        """`finals` has what each operand holds in the end. A result that is one of those is that operand itself."""
        bounds = {name: self._bounds(name) for name in self._uses}
        conditions = [tidied(text) for text in self.lengths.conditions()]
        operands = {}
        for name, term in self.operands.items():
            operands[name] = {"shape": [self._dimension(n) for n in term.shape], "dtype": term.dtype}
            if name in bounds:
                operands[name] |= bounds[name] | {"below": self._dimension(bounds[name]["below"])}
        writes = {name: term for name, term in finals.items() if term is not self.memory[name]}
        formula, live = self._formula(results, writes)
        tables = {term.template: values for term, values in self._tables.items() if term in live}
        domain = list(dict.fromkeys(self.domain))
        return Traced(operands, formula, self.lengths.free(), conditions, tables, domain, sorted(set(self.allows)))

    def _formula(self, results: Sequence[Term], writes: dict[str, Term]) -> tuple[str, Counter[Term]]:
        """The writes come last, so that every term reads the operands as they were given."""
        uses: Counter[Term] = Counter()
        pending = [*results, *writes.values(), *self._writing]
        while pending:
            uses[term := pending.pop()] += 1
            if uses[term] == 1:
                pending += _read_by(term)
        written = {term: name for name, term in writes.items()}
        named = {*self._in_order, *(term for term in (*results, *written) if len(writes) > (term in written))}
        changing = {
            x for name, x in self.operands.items() if x is not self.memory[name] or (name in writes and x in named)
        }
        texts: dict[Term, str] = {}
        lines = []
        for term in sorted(uses, key=lambda term: term.order):
            text = tidied(term.template.format(*(self._text(arg, texts) for arg in term.args)))
            if term in changing:
                text = f"identity({text})"
            is_shared = term in named or term in changing or uses[term] > 1
            is_last = uses[term] == 1 and term in results
            if not text.isidentifier() and (is_shared or (len(text) > _LONG and not is_last)):
                lines.append(f"{(name := self._name('t'))} = {text}")
                text = name
            texts[term] = text
        lines += [f"assign({name}, {texts[term]})" for name, term in writes.items()]
        if results:
            lines.append(f"return {', '.join(written.get(term) or texts[term] for term in results)}")
        return "\n".join(lines) + "\n", uses

    def _text(self, item: Any, texts: dict[Term, str]) -> str:
        if isinstance(item, Term):
            return f"({texts.get(item)})"
        if isinstance(item, tuple | list):
            return f"({''.join(f'{self._text(each, texts)}, ' for each in item)})"
        return f"({self.lengths.text(item) if is_symbolic(item) else repr(item)})"
