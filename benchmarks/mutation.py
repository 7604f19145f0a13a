"""Tests the judge's tests: changes one token of the judge at a time, and lists the changes that no test notices.

    python benchmarks/mutation.py [--file oracle/numerics/reals.py]... [--sample N] [TESTS...]

The changes are made by cosmic-ray's operators. Each runs in a fork of one pytest session, so nothing is imported twice
and no file is written, and it meets only the tests that reach its line. Needs fork(), so not Windows.
"""

import argparse
import builtins
import gc
import importlib
import inspect
import os
import random
import signal
import sys
import time
import traceback
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import FrameType, FunctionType, ModuleType
from typing import Any

import hypothesis
import parso
import pytest
from cosmic_ray.ast import ast_nodes
from cosmic_ray.operators.operator import Operator
from cosmic_ray.operators.provider import OperatorProvider

ROOT = Path(__file__).resolve().parents[1]
FILES = (
    "oracle/numerics/reals.py",
    "oracle/sets/kinds.py",
    "oracle/sets/accepted.py",
    "oracle/comparison.py",
    "oracle/classes.py",
    "oracle/advice.py",
    "oracle/screening.py",
    "oracle/sifting.py",
    *(
        path.relative_to(ROOT).as_posix()
        for folder in ("intervals", "errors")
        for path in sorted(ROOT.glob(f"oracle/{folder}/**/[!_]*.py"))
    ),
)
TESTS = [
    str(path)
    for name in ("judge_*", "errors_*", "*_soundness", "narrow_sums", "ops_in_formulas")
    for path in sorted(ROOT.glob(f"tests/oracle/test_{name}.py"))
]
SECONDS_FOR_A_HANG = 120
"""Of CPU time, or on a busy machine a slow survivor would count as killed."""
SURVIVED, KILLED, UNLOADABLE = range(3)
"""How a fork exits. A mutant that does not load says nothing of the tests, and is not counted."""

# cosmic-ray would turn each operator into every other. Most of those raise TypeError, which would flatter the score.
BINARY = "Add_Sub Sub_Add Mul_Div Div_Mul FloorDiv_Mul Pow_Mul LShift_RShift RShift_LShift BitOr_BitAnd BitAnd_BitOr"
COMPARISON = "Eq_NotEq NotEq_Eq Is_IsNot IsNot_Is Lt_LtE Lt_Gt LtE_Lt LtE_GtE Gt_GtE Gt_Lt GtE_Gt GtE_LtE"
OPERATORS = (
    *(f"ReplaceBinaryOperator_{swap}" for swap in (*BINARY.split(), "BitXor_BitOr")),
    *(f"ReplaceComparisonOperator_{swap}" for swap in COMPARISON.split()),
    *(f"ReplaceUnaryOperator_Delete_{sign}" for sign in ("USub", "Invert", "Not")),
    *("AddNot", "ReplaceTrueWithFalse", "ReplaceFalseWithTrue", "ReplaceAndWithOr", "ReplaceOrWithAnd"),
    *("ReplaceBreakWithContinue", "ReplaceContinueWithBreak", "NumberReplacer", "ZeroIterationForLoop"),
)
TWINS = (
    ("low", "high"), ("min", "max"), ("minimum", "maximum"), ("fmin", "fmax"), ("floor", "ceil"), ("any", "all"),
    ("real", "imag"), ("head", "tail"), ("isnan", "isinf"), ("logical_or", "logical_and"), ('"up"', '"down"'),
    ("smallest_normal", "smallest_subnormal"), ("|=", "&="), ("+=", "-="),
)  # fmt: skip


class SwapTwins(Operator):
    """Interval code also goes wrong by a word, which none of cosmic-ray's own operators changes."""

    def __init__(self) -> None:
        self.twin = dict(TWINS) | {second: first for first, second in TWINS}

    def mutation_positions(self, node: Any) -> Iterator[Any]:
        twin = self.twin.get(getattr(node, "value", None))
        if twin and (node.type != "name" or _may_become(node, twin)):
            yield node.start_pos, node.end_pos

    def mutate(self, node: Any, index: int) -> Any:
        node.value = self.twin[node.value]
        return node

    @classmethod
    def examples(cls) -> tuple[()]:
        return ()


def _may_become(name: Any, twin: str) -> bool:
    """Only a name that is read, and a variable only for one that its function has set by then."""
    if name.is_definition() or name.get_next_leaf() == "=":
        return False
    if name.get_previous_leaf() == "." or hasattr(builtins, twin):
        return True
    earlier = (x for x in ast_nodes(name.search_ancestor("funcdef") or name) if x.start_pos[0] < name.line)
    return any(x.type == "name" and x.value == twin and x.is_definition() for x in earlier)


def _is_declaration(node: Any) -> bool:
    """An annotation, or the star before keyword-only parameters."""
    if node.parent.type == "parameters":
        return True
    while node.parent:
        before = node.get_previous_sibling()
        if before == "->" or (before == ":" and node.parent.type in ("tfpdef", "annassign")):
            return True
        node = node.parent
    return False


@dataclass(frozen=True)
class Mutant:
    file: str
    node: Any
    operator: Operator
    index: int
    line: int

    @property
    def lines(self) -> range | None:
        """A test must reach one of these to notice it. None for code that runs on import."""
        statement = self.node
        while statement.parent and statement.parent.type != "suite":
            statement = statement.parent
        is_called = statement.search_ancestor("funcdef")
        return range(statement.start_pos[0], statement.end_pos[0]) if is_called else None

    def apply(self) -> str:
        """Changes the loaded module for good, and returns the new line."""
        statement, siblings = self.node, self.node.parent.children
        while statement.parent.parent:
            statement = statement.parent
        first_line = statement.start_pos[0]
        at = next(at for at, sibling in enumerate(siblings) if sibling is self.node)
        siblings[at] = self.operator.mutate(self.node, self.index)
        source = statement.get_code(include_prefix=False)
        graft(module_of(self.file), source)
        return source.splitlines()[self.line - first_line].strip()


def mutants_of(file: str) -> Iterator[Mutant]:
    operators = [SwapTwins(), *(OperatorProvider()[name]() for name in OPERATORS)]
    for node in ast_nodes(parso.parse((ROOT / file).read_text())):
        for operator in operators:
            for index, (start, _) in enumerate(operator.mutation_positions(node)):
                if not _is_declaration(node):
                    yield Mutant(file, node, operator, index, start[0])


def module_of(file: str) -> ModuleType:
    return importlib.import_module(f"opconform.{file.removesuffix('.py').replace('/', '.')}")


def graft(module: ModuleType, source: str) -> None:
    """Runs a definition again. Functions and classes keep their identity, since other modules have imported them."""
    before = dict(vars(module))
    exec(source, vars(module))
    for name, old in before.items():
        if (new := vars(module)[name]) is not old:
            updated = _updated(old, new)
            setattr(module, name, updated)
            for other in [each for key, each in sys.modules.items() if key.startswith("opconform.")]:
                if vars(other).get(name) is old:
                    setattr(other, name, updated)


def _updated(old: Any, new: Any) -> Any:
    if isinstance(old, FunctionType):
        old.__code__, old.__defaults__, old.__kwdefaults__ = new.__code__, new.__defaults__, new.__kwdefaults__
    elif isinstance(old, type):
        for name in vars(new).keys() - {"__dict__", "__weakref__", "_abc_impl"}:
            setattr(old, name, _updated(vars(old).get(name), vars(new)[name]))
    elif isinstance(old, staticmethod):
        _updated(old.__func__, new.__func__)
    else:
        return new
    return old


class Runner:
    """A pytest plugin. It runs the tests once to learn which lines each reaches, and then on each mutant."""

    def __init__(self, mutants: Sequence[Mutant]) -> None:
        self.mutants = mutants
        self.files = {module_of(file).__file__: file for file in {mutant.file for mutant in mutants}}
        self.reaching: dict[tuple[str, int], set[pytest.Item]] = defaultdict(set)
        self.seconds: dict[pytest.Item, float] = {}
        self.tried: Counter[str] = Counter()
        self.killed: Counter[str] = Counter()

    def pytest_collection(self) -> None:
        """Shrinking a failure would only delay the verdict."""
        hypothesis.settings.register_profile("mutation", hypothesis.settings(), phases=[hypothesis.Phase.generate])
        hypothesis.settings.load_profile("mutation")

    def pytest_collection_modifyitems(self, items: list[Any]) -> None:
        """A mutant's tests are called without pytest, so those that need a fixture are left out."""
        items[:] = [test for test in items if set(inspect.signature(test.obj).parameters) <= _parameters(test).keys()]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Any:
        def trace(frame: FrameType, *_: object) -> Any:
            if file := self.files.get(frame.f_code.co_filename):
                self.reaching[file, frame.f_lineno].add(item)
                return trace

        started = time.process_time()
        sys.settrace(trace)
        try:
            return (yield)
        finally:
            sys.settrace(None)
            self.seconds[item] = time.process_time() - started

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Any:
        result = yield
        if session.testsfailed:
            return result
        gc.freeze()
        if _in_a_fork(self._try_unchanged) != SURVIVED:
            pytest.exit("the tests fail in a fork with no mutation, so every mutant would count as killed", 1)
        print(flush=True)
        for mutant in self.mutants:
            if (outcome := _in_a_fork(partial(self._try, mutant))) != UNLOADABLE:
                self.tried[mutant.file] += 1
                self.killed[mutant.file] += outcome != SURVIVED
        return result

    def _try_unchanged(self) -> None:
        try:
            for file in self.files.values():
                for statement in parso.parse((ROOT / file).read_text()).children:
                    graft(module_of(file), statement.get_code(include_prefix=False))
            self._run(self.seconds)
        except BaseException:
            traceback.print_exc()
            raise

    def _try(self, mutant: Mutant) -> None:
        lines = mutant.lines
        tests = {test for line in lines for test in self.reaching[mutant.file, line]} if lines else self.seconds
        try:
            changed = mutant.apply()
        except Exception:
            os._exit(UNLOADABLE)
        self._run(tests)
        print(f"{mutant.file}:{mutant.line}: {changed}{'' if tests else '  # not reached'}", flush=True)

    def _run(self, tests: Iterable[Any]) -> None:
        """The quickest first, and without pytest, whose report of a failure costs more than a test."""
        warnings.simplefilter("ignore")
        for test in sorted(tests, key=self.seconds.__getitem__):
            test.obj(**_parameters(test))


def _parameters(test: Any) -> dict[str, Any]:
    return test.callspec.params if hasattr(test, "callspec") else {}


def _in_a_fork(function: Callable[[], None]) -> int:
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    try:
        signal.setitimer(signal.ITIMER_PROF, SECONDS_FOR_A_HANG)
        function()
        os._exit(SURVIVED)
    finally:
        os._exit(KILLED)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tests", nargs="*", default=TESTS, help="test files")
    parser.add_argument("--file", action="append", choices=FILES, help="mutate only this")
    parser.add_argument("--sample", type=int, help="try only this many mutants, always the same ones")
    asked = parser.parse_args()
    mutants = [mutant for file in asked.file or FILES for mutant in mutants_of(file)]
    if asked.sample:
        chosen = random.Random(0).sample(range(len(mutants)), min(asked.sample, len(mutants)))
        mutants = [mutants[at] for at in sorted(chosen)]
    runner = Runner(mutants)
    if status := pytest.main(["-q", "--assert=plain", "-p", "no:cacheprovider", *asked.tests], [runner]):
        return status
    rows = [(file, runner.killed[file], tried) for file, tried in runner.tried.items()]
    for name, killed, tried in (*rows, ("all", runner.killed.total(), runner.tried.total())):
        print(f"{name:32}{killed:5} of {tried:4} killed, {killed / tried:.1%}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
