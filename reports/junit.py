"""Results as JUnit XML: a suite for each backend, a test case for each cell."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from ..conformance.results.model import BROKEN, Cell, Change, Results
from ..conformance.results.status import blocks, counts_against, is_inconclusive, new_severity
from ..conformance.results.wording import WHEN_UNAVAILABLE, failures_in_full, heading, next_step, printable
from ..spec.severities import Severity, rank
from .causes import clearest
from .columns import Column, Labels, columns_of
from .wording import (
    clipped,
    compilations,
    crossings,
    decisive_by_size,
    declared,
    given_settings,
    largest_lengths,
    replaced_specs,
    why_inconclusive,
)

_OUTCOMES = {
    "fail": "failure",
    "inconclusive": "failure",
    "crash": "error",
    "timeout": "error",
    "unavailable": "error",
    "known": "skipped",
    "unsupported": "skipped",
}
_LONGEST_ATTRIBUTE = 1000
_LONGEST_REASON = 800
_LONGEST_TEXT = 20_000

_Changes = dict[tuple[str, str, str], list[Change]]
"""By op, dtype and mode."""


def render_junit(results: Results) -> str:
    columns = columns_of(results)
    labels = Labels(columns)
    blocking: dict[str, _Changes] = defaultdict(lambda: defaultdict(list))
    for change in results.changes:
        if blocks(change, results.fail_on):
            blocking[labels.of(change.run, change.backend)][change.key[1:]].append(change)
    root = Element("testsuites", name="opconform", time=f"{sum(run.seconds for run in results.runs):.3f}")
    for column in sorted(columns, key=lambda column: min(map(_worst_first, column.cells), default=rank(None))):
        _add_column(root, column, blocking.pop(column.label, {}), results.fail_on)
    for label, changes in blocking.items():
        _add_missing_cells(_add(root, "testsuite", name=label), label, changes)
    if results.gaps or results.unchecked:
        suite = _add(root, "testsuite", name="opconform")
        for number, gap in enumerate(results.gaps, 1):
            case = _add(suite, "testcase", classname="opconform", name=f"complete[{number}]")
            _add(case, "failure", gap, type="gap", message=gap)
        for number, sentence in enumerate(results.unchecked, 1):
            case = _add(suite, "testcase", classname="opconform", name=f"checked[{number}]")
            _add(case, "error", sentence, type="unchecked", message=sentence)
    for group in (root, *root):
        counted = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        group.attrib |= {name: str(len(list(group.iter(tag)))) for name, tag in counted.items()}
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add(parent: Element, tag: str, text: str = "", **attributes: str) -> Element:
    shown = {name: printable(clipped(value, _LONGEST_ATTRIBUTE)) for name, value in attributes.items()}
    element = SubElement(parent, tag, shown)
    element.text = printable(clipped(text, _LONGEST_TEXT)) or None
    return element


def _add_properties(parent: Element, properties: Mapping[str, str]) -> None:
    if given := {name: value for name, value in properties.items() if value}:
        group = _add(parent, "properties")
        for name, value in given.items():
            _add(group, "property", name=name, value=value)


def _add_column(root: Element, column: Column, changes: _Changes, fail_on: Severity) -> None:
    runs, label, score = [part.run for part in column.parts], column.label, column.score
    seconds = sum(cell.seconds for cell in column.cells)
    suite = _add(root, "testsuite", name=label, time=f"{seconds:.3f}", timestamp=min(run.started for run in runs))
    facts = {
        "machine": column.machine,
        "profile": ", ".join(dict.fromkeys(run.profile for run in runs)),
        "seed": ", ".join(dict.fromkeys(run.seed for run in runs)),
        "checked cells that pass": f"{score.passed} of {score.checked}",
        "catalogue covered": f"{score.covered} of {score.catalogue}",
    }
    _add_properties(suite, column.versions | facts)
    if column.backend.error and not column.cells:
        case = _add(suite, "testcase", classname=label, name="available")
        _add(
            case,
            "error",
            f"{column.backend.error}\nnext: {WHEN_UNAVAILABLE}",
            type="unavailable",
            message=column.backend.error,
        )
    for cell in sorted(column.cells, key=_worst_first):
        name = _case_name(*cell.key[1:])
        case = _add(suite, "testcase", classname=label, name=name, time=f"{cell.seconds:.3f}")
        _add_properties(case, _cell_properties(cell, column))
        _add_outcome(case, cell, changes.pop(cell.key[1:], []), fail_on)
    _add_missing_cells(suite, label, changes)


def _cell_properties(cell: Cell, column: Column) -> dict[str, str]:
    declarations = [*replaced_specs(cell), *given_settings(cell), *filter(None, map(declared, cell.kernels))]
    properties = {
        "severity": cell.severity or "",
        "declined": str(cell.declined or ""),
        "dropped": str(cell.dropped or ""),
        "declared": "; ".join(declarations),
        "inconclusive": why_inconclusive(cell, _LONGEST_REASON),
        "covered": compilations(cell),
        "noise": "" if cell.noise is None else f"{cell.noise:g}",
        "notes": "; ".join(cell.notes),
        "exhaustive": "true" if cell.exhaustive else "",
    }
    if reached := cell.coverage:
        properties |= {name: f"{met} of {possible}" for name, (met, possible) in crossings(reached).items()}
        properties["largest"] = largest_lengths(reached.largest)
    by_size = (f"{sizes} elements: {share}" for sizes, _, share in decisive_by_size(cell) if share)
    properties |= {"decisive by size": "; ".join(by_size), "undecided": cell.undecided}
    if column.is_mixed:
        run = column.part_of(cell).run
        properties |= {"profile": run.profile, "seed": run.seed}
    return properties


def _add_outcome(case: Element, cell: Cell, changes: Sequence[Change], fail_on: Severity) -> None:
    is_let_pass = cell.verdict in BROKEN and not counts_against(cell, fail_on) and not is_inconclusive(cell)
    tag = "skipped" if is_let_pass else _OUTCOMES.get(cell.verdict)
    failures = sorted(cell.failures, key=lambda failure: clearest(cell, failure))
    inconclusive = why_inconclusive(cell, _LONGEST_REASON)
    paragraphs = [*map(_change_text, changes), inconclusive and f"inconclusive: {inconclusive}"]
    text = "\n\n".join([*filter(None, paragraphs), *_failure_texts(cell)])
    if changes and tag not in ("failure", "error"):
        _add(case, "failure", text, type=changes[0].kind, message=_change_text(changes[0]))
    elif tag:
        if cell.verdict == "known":
            why = "; ".join(dict.fromkeys(failure.known for failure in failures)) or cell.accepted_because
        else:
            why = heading(failures[0]) if failures else inconclusive or cell.reason
        message = f"{cell.verdict}: {why}" if why else cell.verdict
        _add(case, tag, text or f"{cell.reason}\nnext: {next_step(cell)}".strip(), type=cell.verdict, message=message)


def _add_missing_cells(suite: Element, label: str, changes: _Changes) -> None:
    for key, found in changes.items():
        case = _add(suite, "testcase", classname=label, name=_case_name(*key))
        text = "\n".join(map(_change_text, found))
        _add(case, "failure", text, type=found[0].kind, message=_change_text(found[0]))


def _case_name(op: str, dtype: str, mode: str) -> str:
    return f"{op}[{dtype}-{mode}]"


def _change_text(change: Change) -> str:
    return f"{change.kind}: {change.detail}"


def _failure_texts(cell: Cell) -> Iterator[str]:
    for failure, (first, *lines, step) in failures_in_full(cell.failures):
        if failure.known:
            lines.append(f"  known: {failure.known}")
        if failure.reproducer:
            lines.append(f"  reproducer: {failure.reproducer}")
        yield "\n".join([f"{failure.kernel}: {first}", *lines, step])


def _worst_first(cell: Cell) -> int:
    return rank(new_severity(cell))
