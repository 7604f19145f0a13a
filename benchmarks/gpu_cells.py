"""For gpu_proof.py: which cells it checks, and how to ask `opconform run` for those that are left."""

from collections.abc import Mapping, Sequence
from itertools import product

from opconform.conformance.results.model import Key

METHODS = ("add", "sum", "argmax", "cumulative_sum", "matmul", "take", "scatter_add", "scatter_update")
METHODS += ("fused_sum_chain", "while_loop", "csr_while", "histogram_summary")
"""An op for each way in which the backend uses the device, which concurrency or capture could break."""
EVERY_DTYPE = ("astype", "scatter_add")
"""Each conversion, and compare-and-swap at each width."""
MATH_FAMILIES = ("arithmetic", "exponential", "hyperbolic", "special", "trigonometry")
"""These call CUDA's math library, which has other code for float64."""


def sample(cells: Sequence[Key], families: Mapping[str, str]) -> dict[str, list[Key]]:
    """Parts by name, the most telling first. Together they meet every op, dtype and mode that the cells have."""
    wanted = {
        "methods": [key for key in cells if key[1] in METHODS and key[2] == "float32"],
        "dtypes": [key for key in cells if key[1] in EVERY_DTYPE and key[3] == "eager"],
        "math": [key for key in cells if families[key[1]] in MATH_FAMILIES and key[2:] == ("float64", "eager")],
        "ops": [key for key in cells if key[2:] == ("float32", "eager")],
    }
    met = {pair for keys in wanted.values() for key in keys for pair in enumerate(key)}
    for key in cells:
        if not met.issuperset(enumerate(key)):
            met.update(enumerate(key))
            wanted["ops"].append(key)
    parts, taken = {}, set()
    for name, keys in wanted.items():
        parts[name] = [key for key in keys if key not in taken]
        taken.update(keys)
    return {name: keys for name, keys in parts.items() if keys}


def shards(cells: Sequence[Key], count: int) -> list[list[Key]]:
    """Whole ops, dealt out in turn, so that one command names a shard and its modes share their cases."""
    place = {op: number % count for number, op in enumerate(dict.fromkeys(key[1] for key in cells))}
    return [[key for key in cells if place[key[1]] == number] for number in sorted(set(place.values()))]


def next_batch(left: Sequence[Key], cells: Sequence[Key]) -> list[Key]:
    """The first of `left`, and as many others as one command can name without naming another of the `cells`.

    A command names every combination of its ops, dtypes and modes.
    """
    others, axes = set(cells) - set(left), [{word} for word in left[0]]
    for key in left:
        wider = [axis | {word} for axis, word in zip(axes, key, strict=True)]
        if wider != axes and others.isdisjoint(product(*wider)):
            axes = wider
    named = set(product(*axes))
    return [key for key in left if key in named]


def naming(batch: Sequence[Key]) -> list[str]:
    """The arguments of `opconform run`."""
    _, ops, dtypes, modes = (",".join(dict.fromkeys(words)) for words in zip(*batch, strict=True))
    return ["--op", ops, "--dtype", dtypes, "--mode", modes]
