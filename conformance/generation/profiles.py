"""How hard a run looks."""

from dataclasses import dataclass

_MODEL_SIZE = 2**24
"""4096 tokens of 4096 channels. There float32 runs out of indices, and a grid of 65,535 blocks of 256 threads ends."""


@dataclass(frozen=True)
class Profile:
    share: float
    """Of the rows of the covering array, and of the tables of scalars. The other tables of values always run whole."""
    rounds: int
    """Covering arrays, each with new shapes and values."""
    recipes: int
    """Drawn by Hypothesis."""
    programs: int
    """Random ones. Each costs a compilation."""
    longest: tuple[int, ...]
    """Sizes past 2^16 to go just beyond."""
    work: float
    """For a kernel with a reference: the elements of its cases, times the nodes that the oracle runs on them."""
    model_size: int = 0
    """If given, the elements that two stretched cases go just beyond."""
    far_offsets: bool = False
    compilations: float = 1
    """Times those that a kernel declares."""
    restarts: tuple[str, ...] = ()
    """The backends that get a fresh process for each cell: "own" for a user's, and "built-in"."""


PROFILES = {
    "quick": Profile(share=0.25, rounds=1, recipes=4, programs=5, longest=(), work=10e6, compilations=0.25),
    "standard": Profile(
        share=1,
        rounds=1,
        recipes=8,
        programs=16,
        longest=(2**18, 2**20),
        work=105e6,
        model_size=_MODEL_SIZE,
        restarts=("own",),
    ),
    "thorough": Profile(
        share=1,
        rounds=6,
        recipes=400,
        programs=200,
        longest=(2**18, 2**20, 2**22),
        work=1e9,
        model_size=_MODEL_SIZE,
        far_offsets=True,
        compilations=8,
        restarts=("own", "built-in"),
    ),
}
