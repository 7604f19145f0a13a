"""Keeps a cell to a budget of the oracle's work, by taking first the cases that cover most for their cost.

A check inside a test suite has seconds, where a conformance run has minutes. Other layouts of a case cost the oracle
nothing, so those come on top.
"""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from heapq import heapify, heappop, heappush
from itertools import chain, combinations, islice, pairwise, product

from ...backends.worker.client import TracedExample
from .case import Recipe
from .example import exactly, example_recipes, least_with, near_the_example, on_normal_data, shortened
from .generator import CaseGenerator
from .layouts import LAYOUT_LEVELS, Sharing, Trait, repeated_axes
from .lengths import Residue, residue_class, size_class
from .wish import Wish

_CALL_COST = 6000
"""What any call costs, in elements."""
_FIXED_NODES = 5
"""Making, sending and comparing the arrays costs as much as this many nodes."""
_SMALL, _LARGE = 1 << 13, 1 << 17
_SHARES = {"small": 0.3, "large": 0.27, "noisy": 0.25, "near": 0.18}
"""Of the budget. Cheap cases would otherwise take it all."""
_OF_THE_EXAMPLE, _OF_A_NEIGHBOUR, _OF_ONE_SIGN = 0.1, 0.005, 0.1
_FURTHER_LAYOUTS, _OVERLAPS = 2, 3
_FEWEST = 3
"""Cases of each share, whatever they cost."""
_WORTH_AGAIN = 0.3
"""What a feature is worth each further time."""
_THRESHOLDS, _OF_A_THRESHOLD = (1 << 10, 1 << 12, (1 << 14) + 1, (1 << 16) + 1), 12
"""Lengths from which kernels take other paths or lose digits, and how many features each is worth."""
_PAST_TILES, _OF_TILES, _OF_THE_LAST_TILE = (136, 72, 40), 0.15, 4
"""Lengths that most strides divide. The first that fits its share is taken, and the last even at several budgets."""
_PAST_WINDOWS, _OF_A_WINDOW, _OF_THE_EXAMPLES_LENGTH = (1031, 521, 261), 0.5, 1.5
"""Lengths past the usual windows and chunks of a sequence. The example's own is worth a larger share."""
_VECTOR = 32
_LONGEST_ROW = 1 << 16
"""Kernels that hold a row in one block stop here, and say so in ways of their own."""


def affordable(generator: CaseGenerator) -> float:
    """The elements that the cell's cases may have in all. More dimensions have more to cover."""
    program = generator.spec.program_in(generator.dtype, generator.choices[0])
    nodes = sum(node.form == "tensor" and bool(node.args) for node in program.nodes)
    return generator.profile.work * max(len(generator.signature.dimensions) / 2, 1) / (nodes + _FIXED_NODES)


def of_one_case(generator: CaseGenerator) -> float:
    """The most elements that the example's shape may have."""
    return _OF_THE_EXAMPLE * affordable(generator)


def within_work(generator: CaseGenerator, example: TracedExample, recipes: Iterable[Recipe]) -> Iterator[Recipe]:
    """The example, the layouts, and then the best of the `recipes`, the smallest first."""
    groups: dict[str, list[Recipe]] = {share: [] for share in _SHARES}
    longest = max(_LONGEST_ROW, *example.lengths.values(), 0)
    recipes = [*recipes, *_expanded(generator)]
    # A module's weights can make even its shortest cases large, and those must not take the long ones' share.
    small = max(_SMALL, 1.5 * min((recipe.cost for recipe in recipes), default=0))
    for recipe in recipes:
        if all(recipe.sizes[name] <= longest for name, _ in generator.geometries.vector_places):
            groups["noisy" if recipe.tests_noise else "small" if recipe.cost <= small else "large"].append(recipe)
    room = affordable(generator)
    groups["near"] = list(near_the_example(generator, example, _OF_A_NEIGHBOUR * room))
    chosen = [each for share, own in groups.items() for each in _best(generator, own, _SHARES[share] * room)]
    yield from example_recipes(generator, example, of_one_case(generator))
    yield from _in_every_layout(generator)
    yield from _with_overlaps(generator)
    yield from _with_each_attribute(generator)
    yield from _far_from_zero(generator)
    yield from _of_one_sign(generator, _OF_ONE_SIGN * room)
    yield from (_in_further_layouts(generator, each) for each in sorted(chosen, key=lambda each: each.cost))
    yield from _past_a_tile(generator, example, chosen, room)
    yield from _long_alone(generator, example, chosen, room)


def _in_further_layouts(generator: CaseGenerator, recipe: Recipe) -> Recipe:
    """A path for one layout may also need a certain shape, so each plain case meets some."""
    if recipe.sharing or any(recipe.layouts) or recipe.tests_noise or recipe.cost > _LARGE:
        return recipe
    plain = replace(recipe, before=None, relaid=(), row=None)
    further = [*recipe.relaid, *generator.factors.in_each_kind_of_layout(generator.draws, plain)]
    chosen = generator.draws.some(range(len(further)), _FURTHER_LAYOUTS)
    return replace(recipe, relaid=tuple(further[at] for at in chosen))


def _plain(generator: CaseGenerator, elements: int, residue: Residue) -> Recipe | None:
    long, attrs = generator.geometries.last_places, generator.choices[0]
    return generator.plain(Wish(elements, long=long, attrs=attrs, residue=residue, is_regular=True))


def _in_every_layout(generator: CaseGenerator) -> Iterator[Recipe]:
    """With all axes long, on whole vectors and past them. Normal values let no misplaced element hide."""
    for recipe in filter(None, (_plain(generator, 600, "over"), _plain(generator, 4096, "power"))):
        recipe = replace(recipe, values=("normal",) * len(recipe.values))
        yield replace(recipe, relaid=tuple(generator.factors.in_every_layout(generator.draws, recipe, is_whole=True)))
        for at, operand in enumerate(generator.signature.inputs):
            if operand.is_upstream:  # As `sum().backward()` gives.
                yield from islice(_with_stride_0(recipe, at), 1)


def _with_overlaps(generator: CaseGenerator) -> Iterator[Recipe]:
    """One array twice, and one row for all. A kernel that keeps gradients in its inputs' memory is wrong only there."""
    if recipe := _plain(generator, 100, "any"):
        recipe = replace(recipe, values=("normal",) * len(recipe.values))
        pairs = (Sharing("same", each) for each in combinations(generator.geometries.sharable(recipe.attrs, "same"), 2))
        shared = (replace(recipe, sharing=x) for x in pairs if generator.geometries.may_share(x, recipe.shapes))
        yield from islice(shared, _OVERLAPS)
        strided = [at for at, shape in enumerate(recipe.shapes) if generator.factors.is_strided[at] and shape[1:]]
        yield from (_with_trait(recipe, at, "repeated_rows") for at in strided[:_OVERLAPS])


def _with_each_attribute(generator: CaseGenerator) -> Iterator[Recipe]:
    """On normal values, since zeros and ones hide a factor that is applied twice."""
    if recipe := _plain(generator, 30, "any"):
        yield from (replace(recipe, attrs=x, values=("normal",) * len(recipe.values)) for x in generator.choices[1:])


def _past_a_tile(
    generator: CaseGenerator, example: TracedExample, chosen: Sequence[Recipe], room: float
) -> Iterator[Recipe]:
    """Each two neighbouring axes long at once, as an image's are. Beside fixed channels, that never looks cheap."""
    pairs = dict.fromkeys(pair for x in generator.signature.inputs for pair in pairwise(x.dims or ()))
    pairs = [pair for pair in pairs if example.lengths.keys() >= set(pair)]
    for pair in pairs:
        for length in _PAST_TILES:
            if any(all(recipe.sizes[name] >= length for name in pair) for recipe in chosen):
                break
            most = _OF_THE_LAST_TILE * room if length == _PAST_TILES[-1] else _OF_TILES * room / len(pairs)
            if (recipe := least_with(generator, example, dict.fromkeys(pair, length))) and recipe.cost <= most:
                yield on_normal_data(generator, recipe)
                break


def _long_alone(
    generator: CaseGenerator, example: TracedExample, chosen: Sequence[Recipe], room: float
) -> Iterator[Recipe]:
    """Each dimension that stayed short, as one does whose cost is its square. The others give way to it."""
    reached = {name: max((recipe.sizes[name] for recipe in chosen), default=0) for name in example.lengths}
    short = [name for name, n in example.lengths.items() if reached[name] < max(min(n, _LONGEST_ROW), *_PAST_WINDOWS)]
    for name in short:
        shares = dict.fromkeys(_PAST_WINDOWS, _OF_A_WINDOW) | {example.lengths[name]: _OF_THE_EXAMPLES_LENGTH}
        for length in sorted((n for n in shares if n > reached[name]), reverse=True):
            recipe = least_with(generator, example, {name: length})
            if recipe and reached[name] < recipe.sizes[name] and recipe.cost <= shares[length] * room / len(short):
                yield on_normal_data(generator, _with_whole_vectors(generator, recipe))
                break


def _with_whole_vectors(generator: CaseGenerator, recipe: Recipe) -> Recipe:
    """Where that costs no more, as the head of an attention does beside a long sequence."""
    rows = {name: max(recipe.sizes[name], _VECTOR) for name, _ in generator.geometries.vector_places}
    wider = exactly(generator, {**recipe.sizes, **rows})
    return wider if wider and wider.cost <= recipe.cost else recipe


def _far_from_zero(generator: CaseGenerator) -> Iterator[Recipe]:
    """A variance from the mean of squares cancels on such a first operand. Short rows have the tightest bounds."""
    for recipe in filter(None, (_plain(generator, elements, "any") for elements in (12, 24, 48))):
        yield replace(recipe, values=("offset", *("normal",) * (len(recipe.values) - 1)))


def _of_one_sign(generator: CaseGenerator, elements: float) -> Iterator[Recipe]:
    """Each dimension long in turn. Terms of one sign and size stall a narrow accumulator, where others cancel."""
    names = generator.signature.dimensions
    for name in names:
        others = [each for each in names if each != name]
        lengths = (dict.fromkeys(others, n) | {name: _LONGEST_ROW} for n in (1, 2))
        found = (shortened(generator, each, elements / len(names), others) for each in lengths)
        if recipe := next((x for x in found if x and x.cost <= 2 * elements / len(names)), None):
            yield replace(recipe, values=("one_to_two",) * len(recipe.values))


def _expanded(generator: CaseGenerator) -> Iterator[Recipe]:
    if recipe := _plain(generator, 300, "any"):
        for at, is_strided in enumerate(generator.factors.is_strided):
            if is_strided:
                yield from _with_stride_0(recipe, at)


def _with_stride_0(recipe: Recipe, position: int) -> Iterator[Recipe]:
    if rank := len(recipe.shapes[position]):
        yield from (_with_trait(recipe, position, trait) for trait in LAYOUT_LEVELS["repeated"][min(rank, 4) - 1])


def _with_trait(recipe: Recipe, position: int, trait: Trait) -> Recipe:
    return replace(recipe, layouts=tuple((trait,) if at == position else () for at in range(len(recipe.layouts))))


def _features(generator: CaseGenerator, recipe: Recipe) -> set[Hashable]:
    lengths = {name: recipe.sizes[name] for name in generator.signature.dimensions}
    sizes = [(name, size_class(n)) for name, n in lengths.items()]
    values = [x if isinstance(x, str) else "table" for x in recipe.values]
    attrs = [(name, repr(value)) for name, value in recipe.attrs.items()]
    found: set[Hashable] = {*sizes, *combinations(sizes, 2), *attrs, ("pattern", recipe.pattern)}
    found.update((size, residue_class(lengths[size[0]])) for size in sizes)
    found.update(("octave", name, n.bit_length()) for name, n in lengths.items())
    for name, least in product(lengths, _THRESHOLDS):
        if lengths[name] >= least:  # What noise shows depends on the data too.
            found.update((name, least, recipe.tests_noise and values[0], n) for n in range(_OF_A_THRESHOLD))
    if recipe.tests_noise:
        return found | {(values[0], size) for size in sizes}
    found.update((attr, size[0], size[1] > 3) for attr in attrs for size in sizes)
    found.update(("values", at, kind) for at, kind in enumerate(values))
    found.update((values[0], size[0], size[1] > 3) for size in sizes)
    found.update(("specials", at, kind) for at, kind in enumerate(recipe.specials))
    found.update(("stride 0", at, layout) for at, layout in enumerate(recipe.layouts) if repeated_axes(layout, 1))
    found.update(("layout", at, size) for at, layout in enumerate(recipe.layouts) if layout for size in sizes)
    found.add(("sharing", recipe.sharing and recipe.sharing.kind))
    found.add(("history", recipe.before and recipe.before.shapes == recipe.shapes))
    return found


def _cost(recipe: Recipe) -> float:
    return recipe.cost + _CALL_COST + (_cost(recipe.before) if recipe.before else 0)


def _best(generator: CaseGenerator, recipes: Sequence[Recipe], room: float) -> Iterator[Recipe]:
    """Greedily. A recipe's worth only falls as others are taken, so it is worked out again only when it is on top."""
    features = [_features(generator, recipe) for recipe in recipes]
    worth = dict.fromkeys(chain.from_iterable(features), 1.0)

    def price(at: int) -> float:
        return _cost(recipes[at]) ** 0.5 / sum(map(worth.__getitem__, features[at]))

    heapify(queue := [(price(at), at) for at in range(len(recipes))])
    taken, least = 0, min(map(_cost, recipes), default=0)
    while queue:
        _, at = heappop(queue)
        if _cost(recipes[at]) > room and (taken >= _FEWEST or _cost(recipes[at]) > 4 * least):
            continue
        if queue and (now := price(at)) > queue[0][0]:
            heappush(queue, (now, at))
            continue
        room, taken = room - _cost(recipes[at]), taken + 1
        worth |= {each: max(worth[each] * _WORTH_AGAIN, _WORTH_AGAIN**20) for each in features[at]}
        yield recipes[at]
