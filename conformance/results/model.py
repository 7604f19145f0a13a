"""What a run found: the contents of `results.json`."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from ...oracle.comparison import Kind, importance
from ...oracle.severity import by_kind
from ...spec.errors import UsageError
from ...spec.severities import SEVERITIES, Severity
from ...spec.shapes import AskedShape
from .saved import SavedCall, read_json

Verdict = Literal["pass", "fail", "crash", "timeout", "known", "unsupported", "unavailable", "inconclusive"]
BROKEN: tuple[Verdict, ...] = ("fail", "crash", "timeout")
MAX_SHARDS = 4096
Key = tuple[str, str, str, str]
"""Backend, op, dtype and mode."""


class PooledLimit(Struct):
    """The oracle's `Pooled`. The arrays are little-endian float64, compressed by zlib and in Base64."""

    truth: str
    scale: str
    is_mean: bool
    clip: float | None
    limit: float


class Expected(Struct, kw_only=True, omit_defaults=True):
    """What a reproducer checks. Numbers are text, so that NaN, -0.0 and 64-bit integers survive JSON."""

    dtypes: list[str]
    shape: tuple[int, ...]
    index: int | None = None
    """The element that missed, in the flattened result."""
    spans: list[tuple[str, str]] = []
    imaginary_spans: list[tuple[str, str]] = []
    disc: tuple[str, str] | None = None
    pooled: PooledLimit | None = None
    slot: tuple[int, str, str] | None = None
    """Which of the results, unless it is the only one. With no `dtypes`, it is a record that must not be there."""
    seconds: float | None = None
    """For a call that hung: the limit that it passed."""
    others: "list[Expected]" = []
    """Further elements of the call's results, so that a change to another wrong answer does not pass for a fix."""


class Failure(Struct, kw_only=True, omit_defaults=True):
    check: str
    input_class: str = ""
    band: str = ""
    severity: Severity | None = None
    """A file that has none gets it from the kind."""
    kernel: str
    message: str
    got: str = ""
    right: str = ""
    """The true value, rounded to the result's dtype."""
    allowed: str = ""
    ulps: float | None = None
    """From the true value; None where that has no meaning or is infinite."""
    passes_with: list[str] = []
    """Declarations under which every failure of this kernel in the cell would be judged and accepted."""
    intermittent: bool = False
    unconfirmed: bool = False
    """It was seen once, and the saved calls did not bring it out again in a fresh process."""
    regressed: bool = False
    """The baseline knows this kind of failure, but has this case as passing."""
    calls: Annotated[list[SavedCall], Meta(min_length=1)]
    """The last one fails. Any before it must run first, in the same process."""
    expected: Expected
    known: str = ""
    """The baseline's reason, if it lists this kind of failure."""
    also_covers: list[str] = []
    """After a migration: the kinds, as globs of check/class/band, that its own release did not tell from it."""
    reproducer: str = ""
    saved_case: str = ""
    """Like `reproducer`, a path from the folder of the results."""

    def __post_init__(self) -> None:
        self.severity = self.severity or by_kind(self.check, self.input_class, self.band)

    @property
    def kind(self) -> tuple[str, str, str, str]:
        return self.kernel, self.check, self.input_class, self.band

    @property
    def ranked_kind(self) -> Kind:
        return Kind(self.check, self.input_class, self.band, self.severity)

    @property
    def importance(self) -> tuple[int, ...]:
        """Sorts what is most worth a person's time first."""
        return importance(self.ranked_kind)

    def covers(self, other: "Failure") -> bool:
        """Whether knowing this failure excuses `other`. A race is wrong in a different way each time."""
        both_race = self.intermittent and other.intermittent and self.kind[:2] == other.kind[:2]
        is_lumped = any(fnmatchcase("/".join(other.kind[1:]), each) for each in self.also_covers)
        return not other.regressed and (
            both_race or self.kind == other.kind or (is_lumped and self.kernel == other.kernel)
        )


def worst_severity(failures: Sequence[Failure]) -> Severity | None:
    return next((each for each in SEVERITIES if any(failure.severity == each for failure in failures)), None)


def failing_verdict(failures: Sequence[Failure]) -> Verdict | None:
    checks = {failure.check for failure in failures if not failure.known}
    return "crash" if "crash" in checks else "timeout" if "timeout" in checks else "fail" if checks else None


class MeasuredAccuracy(Struct, kw_only=True):
    """Errors in ULP over the decisive and the wrong elements of a float cell."""

    worst: float
    worst_at: str
    worst_true: str = ""
    """The true value where the error was worst."""
    worst_limit: float | None = None
    """The largest error that was accepted there."""
    widths: list[int] = []
    """For a sample of the judged results, the largest error that each one's set holds, in the bins of `histogram`."""
    histogram: list[int]
    """Correctly rounded, then errors up to 1, 2, 4 and so on; the last bin has no upper end."""
    by_magnitude: list[tuple[int, float, float]]
    """(e, worst error, the limit there) for a band of magnitudes that starts at 2**e."""
    non_finite: int = 0
    """Wrong results with no error in ULP: a NaN or infinity where it does not belong, or missing."""
    non_finite_by_magnitude: list[tuple[int, int]] = []
    """(e, how many of those), in the bands of `by_magnitude`."""


class Sweep(Struct, kw_only=True):
    """What `opconform sweep` found of one kernel. An input's number is its operands' bits side by side."""

    kernel: str
    attrs: dict[str, str] = {}
    operands: dict[str, str]
    """The dtype of each."""
    inputs: int
    """All that there are. Those in the finished blocks are `judged`, `outside` the domain, or `declined`."""
    planned: int
    """How many blocks."""
    blocks: list[int] = []
    judged: int = 0
    outside: int = 0
    declined: int = 0
    unmeasured: int = 0
    """Accepted results that the histogram leaves out: not correctly rounded, and not decisive."""
    bad: int = 0
    ranges: list[tuple[int, int, int]] = []
    """The first and the last number of a stretch, and how many bad inputs it has."""


class SpecContract(Struct, kw_only=True, omit_defaults=True):
    """What one spec asks of a kernel in one dtype, in a form that shows which of two asks for less."""

    file: str = ""
    replaces: bool = False
    """It takes the place of the built-in op of its name."""
    words: str = ""
    limits: dict[str, float] = {}
    """A larger number accepts more."""
    allowances: list[str] = []
    """Each excuses something, as a domain does."""
    demands: list[str] = []
    """What decides the right result, and the attribute values and edges that the cases include."""


class Contract(Struct, kw_only=True, omit_defaults=True):
    """What a cell was judged by, besides the built-in specs and its kernels' declarations."""

    specs: dict[str, SpecContract] = {}
    """By op, the user's own: the cell's, and those that its formula uses."""
    settings: dict[str, str] = {}
    """Given with `--set`."""
    at_default: list[str] = []
    """Those of the settings that were given their default value."""


class FailingCases(Struct, kw_only=True):
    """Where a kernel that has failures stands in one cell, so that a later run can tell a new bug from these."""

    kernel: str
    profile: str
    digest: str
    """Of the sizes and seeds of its valid cases; where two runs agree in it, they ran the same ones."""
    cases: int
    failed: int
    which: str
    """A bit for each case, lowest first, compressed by zlib and in Base64."""
    wrong: list[int] = []
    """Wrong elements by the size of their error, the smallest first."""


class Coverage(Struct, kw_only=True):
    """What the cases that ran come to. Where a cell has several kernels, the shares are of the one that got least."""

    pairs: tuple[int, int]
    """How many pairs of factor levels were met, and how many the op and the declaration are known to admit."""
    triples: tuple[int, int]
    """The same for triples that hold a size."""
    largest: dict[str, int]
    """The greatest length of each dimension, by the spec's names. For `...`, that of any of its axes."""


class SizeClass(Struct, kw_only=True):
    """The results of the cases whose largest operand or result has at least `smallest` elements, up to the next."""

    smallest: int
    judged: int = 0
    decisive: int = 0
    noisy: int = 0
    """Further results, which the noise test judged."""
    noisy_decisive: int = 0


class Cell(Struct, kw_only=True):
    backend: str
    op: str
    dtype: str
    mode: str
    verdict: Verdict
    severity: Severity | None = None
    """The worst of its failures."""
    cases: int = 0
    """Those that were judged; declined cases are not among them."""
    elements: int = 0
    """Over those cases, the size of the largest operand or result."""
    programs: int = 0
    """Distinct ones among those cases; each is a compilation."""
    compilations: int = 0
    """Distinct programs, shapes and strides among the cases of the kernels that declare a budget for those."""
    covered: list[str] = []
    """The kinds of case that they ran."""
    declined: int = 0
    dropped: int = 0
    """Cases that never reached the kernel, or found no memory there."""
    failed_cases: int = 0
    judged: int = 0
    """Result elements, of which `decisive` had a set narrow enough to prove something."""
    decisive: int = 0
    by_size: list[SizeClass] = []
    """The same for each class of sizes that has results, the smallest first."""
    undecided: str = ""
    """Which sizes had too few decisive results, in words, if the cell is conclusive all the same."""
    coverage: Coverage | None = None
    exhaustive: bool = False
    """Every input in the op's domain was judged."""
    is_cut_short: bool = False
    """The run's time ended during it."""
    sweeps: list[Sweep] = []
    seconds: float = 0.0
    reason: str = ""
    inconclusive: str = ""
    """Why too little was judged for a pass. A cell that fails, or has a known failure, may have this too."""
    contract: Contract | None = None
    """None where the file does not say."""
    kernels: list[dict[str, Any]] = []
    """What each kernel declared, without the defaults."""
    failures: list[Failure] = []
    failing: list[FailingCases] = []
    shapes: list[AskedShape] = []
    """Those of the run's `shapes` that were judged."""
    largest_array: int = 0
    """The elements of the largest array in its large cases, which `cases` does not count."""
    accuracy: MeasuredAccuracy | None = None
    noise: float | None = None
    """In its noisiest case of random data, the error over what rounding is expected to make."""
    digest: str = ""
    """Of the cases' sizes; where two cells agree in it, their counts can be compared exactly."""
    dodged: list[str] = []
    """Known failures whose input the kernel now declines."""
    accepted_because: str = ""
    """The baseline's reason, for an inconclusive cell that it lists."""
    notes: list[str] = []
    """What was inferred from an example and from what a kernel declined, and which large cases were left out."""
    run: int = 0
    """Which of the results' runs checked it."""

    def __post_init__(self) -> None:
        self.severity = worst_severity(self.failures)

    def conclude(self) -> None:
        """Sets what follows from its failures and from `inconclusive`. With neither, its verdict stands."""
        self.__post_init__()
        if verdict := failing_verdict(self.failures):
            self.verdict = verdict
        elif self.inconclusive and not self.accepted_because:
            self.verdict, self.reason = "inconclusive", self.inconclusive
        elif (self.failures or self.accepted_because) and self.verdict != "unavailable":
            self.verdict = "known"

    @property
    def key(self) -> Key:
        return self.backend, self.op, self.dtype, self.mode

    @property
    def is_checked(self) -> bool:
        return self.verdict not in ("unsupported", "unavailable")


class BackendInfo(Struct, kw_only=True):
    name: str
    error: str = ""
    """Why it could not run."""
    origin: dict[str, str] = {}
    versions: dict[str, str] = {}
    settings: dict[str, str] = {}
    given: dict[str, str] = {}
    """The settings that `--set` changed."""
    hints: list[str] = []
    ops: list[str] | None = None
    """Those for which it has a kernel inside the run's filters, in any shard."""
    code: dict[str, str] = {}
    """A digest of each file that its workers loaded from the user's project; empty for one that they made."""

    def differences(self, other: "BackendInfo") -> list[str]:
        """The files and libraries that both loaded, in different versions."""
        mine, theirs = ({**each.versions, **each.code} for each in (self, other))
        shared = (name for name in mine if mine[name] and theirs.get(name) and name not in _OF_THE_MACHINE)
        return [name for name in shared if mine[name] != theirs[name]]


_OF_THE_MACHINE = ("python", "gpu", "cuda driver")


class OpInfo(Struct, kw_only=True):
    family: str
    summary: str
    in_place: bool
    contract: dict[str, str]
    """The accuracy in words, by dtype."""


class Run(Struct, kw_only=True):
    version: str
    started: str
    seconds: float = 0.0
    machine: str
    profile: str
    seed: str
    ops: list[str] = []
    dtypes: list[str] = []
    modes: list[str] = []
    """Like `ops` and `dtypes`, the run's filter; empty for all."""
    shapes: list[AskedShape] = []
    specs: list[str] = []
    settings: dict[str, str] = {}
    python: str = ""
    """The interpreter of `--python`."""
    backends: list[BackendInfo]
    planned: int
    """How many cells the run set out to check."""
    uncompared: list[str] = []
    """The backends of which the baseline has nothing."""
    invalid: bool = False
    """Whether input outside the contract was tried too."""
    large: bool = False
    """Whether the large cases were."""
    minutes: float = 0
    """The time that it was given, if any. Its profile is then only the first that each cell had."""
    interrupted: bool = False
    identity: str = ""
    """The same for every shard of one run."""
    shards: list[int] = field(default_factory=lambda: [1])
    shard_count: Annotated[int, Meta(ge=1, le=MAX_SHARDS)] = 1

    def is_sibling(self, other: "Run") -> bool:
        """Whether the two were asked for as other shards of one run."""
        is_alike = (self.identity, self.shard_count) == (other.identity, other.shard_count)
        return is_alike and set(self.shards).isdisjoint(other.shards)

    def differences(self, other: "Run") -> list[str]:
        """What a sibling loaded in another version."""
        names = [name for a, b in zip(self.backends, other.backends, strict=True) for name in a.differences(b)]
        return names if self.version == other.version else ["opconform", *names]


ChangeKind = Literal["broken", "lost", "narrowed", "fixed", "less_accurate"]
BLOCKING: tuple[ChangeKind, ...] = ("broken", "lost", "narrowed")


class Change(Struct, kw_only=True):
    """How a cell differs from a baseline or an earlier run.

    broken: a new failure, a new kind of one, or more of a known one. lost: it was checked, and is now declined,
    inconclusive or missing. narrowed: it declares or declines more, or is judged by a looser spec or with other
    settings. less_accurate: a larger error, still within the limit.
    """

    backend: str
    op: str
    dtype: str
    mode: str
    kind: ChangeKind
    detail: str
    severity: Severity | None = None
    """Of what is broken."""
    run: int = 0

    @property
    def key(self) -> Key:
        return self.backend, self.op, self.dtype, self.mode


class Results(Struct, kw_only=True):
    format: int
    runs: list[Run]
    ops: dict[str, OpInfo]
    cells: list[Cell]
    compared_with: str = ""
    """The baseline or earlier results that `changes` are from."""
    changes: list[Change] = []
    gaps: list[str] = []
    """Why these results are not whole: a missing shard, an interrupted run."""
    unchecked: list[str] = []
    """What was asked for by name, and was not checked."""
    fail_on: Severity = "edge"
    """The mildest failure that sets the exit status."""


class SavedCase(Struct, kw_only=True):
    """What `opconform replay` reads."""

    format: int
    backend: str
    op: str
    mode: str
    folder: str = ""
    """The current one when the backend was loaded."""
    specs: list[str] = []
    settings: dict[str, str] = {}
    failure: Failure


def read_results(path: Path) -> Results:
    results = read_json(path, Results, "a results file")
    backends = {(number, info.name) for number, run in enumerate(results.runs) for info in run.backends}
    if stray := next((c for c in results.cells if (c.run, c.backend) not in backends or c.op not in results.ops), None):
        raise UsageError(f"{path} is damaged: the cell {' '.join(stray.key)} belongs to no run or op in it")
    return results
