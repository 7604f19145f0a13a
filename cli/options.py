"""Options that several commands share, and the readers for their values."""

import re
from collections.abc import Callable, Sequence
from math import prod
from pathlib import Path
from typing import Any

import click
import yaml

from ..backends.protocol import MAX_RANK
from ..conformance.plan import DEFAULT_TIMEOUT
from ..conformance.results.model import MAX_SHARDS
from ..spec.dtypes import Shape
from ..spec.severities import SEVERITIES
from ..spec.shapes import AskedShape

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def together(*options: Decorator) -> Decorator:
    def apply(command: Callable[..., Any]) -> Callable[..., Any]:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def names(_context: click.Context, _parameter: click.Parameter, values: Sequence[str]) -> tuple[str, ...]:
    """`--op add,sum` means `--op add --op sum`."""
    return tuple(name.strip() for value in values for name in value.split(","))


def shapes(_context: click.Context, _parameter: click.Parameter, values: Sequence[str]) -> tuple[AskedShape, ...]:
    return tuple(_named_shape(text) if "=" in text else _shape(text) for text in values)


def _shape(text: str) -> Shape:
    lengths = re.split(r"\s*[xX,\u00d7]\s*", text.strip("()[], "))
    if not all(re.fullmatch(r"[0-9]{1,12}", length) for length in lengths):
        raise click.BadParameter(f"{text!r} is not a shape such as 4096x11008 or queries=128,keys=4096")
    if len(lengths) > MAX_RANK or prod(max(int(length), 1) for length in lengths) >> 60:
        raise click.BadParameter(f"{text} is past the limit of {MAX_RANK} axes, or of what 64 bits can address")
    return tuple(map(int, lengths))


def _named_shape(text: str) -> dict[str, Shape]:
    """`...=` is a group with no axes."""
    before, *parts = re.split(r"((?:\.\.\.)?[^\W\d]\w*|\.\.\.)\s*=", text.replace("\u2026", "..."))
    names, shapes = parts[::2], [part.strip(",; ") for part in parts[1::2]]
    if before.strip() or len(set(names)) < len(names):
        raise click.BadParameter(f"{text!r} must name each dimension once, as in queries=128,keys=4096")
    return {name: _shape(x) if x or name[0] != "." else () for name, x in zip(names, shapes, strict=True)}


def _shard(_context: click.Context, _parameter: click.Parameter, text: str) -> tuple[int, int]:
    parts = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
    if not parts or not 1 <= int(parts[1]) <= int(parts[2]) <= MAX_SHARDS:
        raise click.BadParameter(f"{text!r} is not I/N with I from 1 to N, and N up to {MAX_SHARDS}")
    return int(parts[1]), int(parts[2])


def _seconds(_context: click.Context, _parameter: click.Parameter, seconds: float) -> float:
    if not 0 < seconds <= 1e6:
        raise click.BadParameter(f"{seconds:g} is not a number of seconds above 0 and up to 1e6")
    return seconds


def _settings(_context: click.Context, _parameter: click.Parameter, values: Sequence[str]) -> dict[str, str]:
    return parse_settings(values)


def parse_settings(values: Sequence[str]) -> dict[str, str]:
    if bad := [value for value in values if "=" not in value]:
        raise click.BadParameter(f"{bad[0]!r} is not KEY=VALUE")
    return {key.strip(): text for key, _, text in (value.partition("=") for value in values)}


def attrs(context: click.Context, parameter: click.Parameter, values: Sequence[str]) -> dict[str, Any]:
    try:
        return {name: yaml.safe_load(text) for name, text in _settings(context, parameter, values).items()}
    except yaml.YAMLError as error:
        raise click.BadParameter(str(error)) from None


jobs = click.option(
    "-j", "--jobs", type=click.IntRange(1, 1024), metavar="N", help="Workers.  [default: up to the cores]"
)
fail_on = click.option(
    "--fail-on",
    type=click.Choice(SEVERITIES),
    default="edge",
    help="The mildest failure that sets the exit status.  [default: edge, which is every failure]",
)
large = click.option("--large", is_flag=True, help="Also try arrays past 2^31 elements and full-sized products.")
shard = click.option("--shard", default="1/1", metavar="I/N", callback=_shard, help="Run part I of N, from 1.")
specs = click.option("--spec", "specs", multiple=True, metavar="PATH", help="A file or folder of your own op specs.")
out = click.option(
    "--out", type=click.Path(file_okay=False, path_type=Path), default="opconform-out", show_default=True, metavar="DIR"
)
worker = together(
    click.option(
        "--set",
        "settings",
        multiple=True,
        metavar="KEY=VALUE",
        callback=_settings,
        help="A backend's setting.",
    ),
    click.option("--python", metavar="PATH", help="The interpreter in which backends run."),
    click.option("--in-process", is_flag=True, help="Run kernels in this process, for debuggers and sanitizers."),
    click.option(
        "--timeout",
        type=float,
        callback=_seconds,
        default=DEFAULT_TIMEOUT,
        show_default=True,
        metavar="SECONDS",
        help="For one call. First calls and large inputs get more.",
    ),
)
