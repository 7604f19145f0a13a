// The filters, which live in the URL's fragment, and what they select.

const FILTERS = ["q", "show", "backend", "mode", "family", "dtype"];
const control = (name) => find(`:is(input, select)[name="${name}"]`);
const inState = (...names) => (place) => names.includes(stateAt(place).name);
const isProblem = inState("fail", "crash", "timeout", "known", "inconclusive", "unavailable");

function lanesDiffer(place, lanes) {
  const slot = place % grid.slotCount;
  return lanes.some((lane) => stateAt(lane.start + slot) !== stateAt(place));
}

const SHOW = new Map([
  ["problems", ["Problems", (place) => isProblem(place) || blocking.has(place)]],
  ["differences", ["Where backends differ", lanesDiffer]],
  ["changed", ["Changed", (place) => changed.has(place)]],
  ["declining", ["Some cases declined or dropped", (place) => declining.has(place)]],
  ["declaring", ["Under a declaration", (place) => declaring.has(place)]],
  ...grid.states.map((state) => [state.name, [`Only: ${state.words}`, inState(state.name)]]),
]);

function fillControls() {
  for (const [name, [words]] of SHOW) control("show").add(new Option(words, name));
  const choices = {
    backend: grid.lanes.map((lane) => lane.label),
    mode: grid.lanes.map((lane) => lane.mode),
    family: grid.ops.map((op) => op.family),
    dtype: grid.dtypes.map((dtype) => dtype.name),
  };
  for (const [name, values] of Object.entries(choices)) {
    for (const value of new Set(values)) control(name).add(new Option(value, value));
  }
}

const urlParameters = () => new URLSearchParams(location.hash.slice(1));

function setParameters(values) {
  const parameters = urlParameters();
  for (const [name, value] of Object.entries(values)) {
    if (value) parameters.set(name, value);
    else parameters.delete(name);
  }
  history.replaceState(null, "", `#${parameters}`);
}

function controlsFromUrl() {
  for (const name of [...FILTERS, "theme"]) {
    control(name).value = urlParameters().get(name) ?? "";
    // A link from another report may name a backend that this one lacks.
    if (control(name).selectedIndex < 0) control(name).value = "";
  }
}

function selection() {
  const allows = (name, value) => ["", value].includes(control(name).value);
  const words = control("q").value.toLowerCase().split(/\s+/).filter(Boolean);
  const lanes = grid.lanes.filter((lane) => allows("backend", lane.label) && allows("mode", lane.mode));
  const dtypes = grid.dtypes.filter((dtype) => allows("dtype", dtype.name));
  const test = SHOW.get(control("show").value)?.[1] ?? (() => true);

  // One for each dtype, with null where there is nothing to show.
  const places = (op, lane) =>
    dtypes.map((dtype) => {
      const place = lane.start + op.slotOf.get(dtype.name);
      return op.slotOf.has(dtype.name) && test(place, lanes) ? place : null;
    });
  const ops = grid.ops.filter(
    (op) =>
      allows("family", op.family) &&
      words.every((word) => `${op.name} ${op.family} ${op.summary}`.toLowerCase().includes(word)) &&
      lanes.some((lane) => places(op, lane).some((place) => place !== null)),
  );
  return { ops, lanes, dtypes, places };
}
