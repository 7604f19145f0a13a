// The filters, and what they select.

const SEVERITIES = ["serious", "slight", "edge"];
const SINGLE_FILTERS = ["q", "show", "severity", "mode", "family", "dtype"];
const MOST_DTYPES_UNFOLDED = 16;
const RARE_SHARE = 0.05;
const control = (name) => find(`:is(input, select)[name="${name}"]`);
const backendBoxes = () => [...document.querySelectorAll('input[name="backend"]')];
const inState = (...names) => (place) => names.includes(stateAt(place).name);
const isProblem = inState(...SEVERITIES, "crash", "timeout", "known", "inconclusive", "unavailable");

const SHOW = new Map([
  ["problems", ["Problems", (place) => isProblem(place) || blocking.has(place)]],
  ["differences", ["Where backends differ", () => true]],
  ["changed", ["Changed", (place) => changed.has(place)]],
  ["declining", ["Some cases declined or dropped", (place) => declining.has(place)]],
  ["declaring", ["Under a declaration", (place) => declaring.has(place)]],
  ["fail", ["Only: fail", inState(...SEVERITIES)]],
  ...grid.states
    .filter((state) => !SEVERITIES.includes(state.name))
    .map((state) => [state.name, [`Only: ${state.words}`, inState(state.name)]]),
]);

function fillControls() {
  for (const [name, [words]] of SHOW) control("show").add(new Option(words, name));
  const choices = {
    severity: SEVERITIES,
    mode: grid.lanes.map((lane) => lane.mode),
    family: grid.ops.map((op) => op.family),
    dtype: grid.dtypes,
  };
  for (const [name, values] of Object.entries(choices)) {
    for (const value of new Set(values)) control(name).add(new Option(value, value));
  }
  const box = (label) => html("label", {}, html("input", { type: "checkbox", name: "backend", value: label }), label);
  filled(find("#backends"), { hidden: labels.length < 2 }, labels.map(box));
  for (const [name, places] of TRAITS) find(`.legend [data-for="${name}"]`).hidden = !places.size;
}

const chosenFilters = () => ({
  ...Object.fromEntries(SINGLE_FILTERS.map((name) => [name, control(name).value])),
  backend: backendBoxes().filter((box) => box.checked).map((box) => box.value),
});

// Empty if nothing is filtered.
const filterKey = (filters) => Object.entries(filters).filter(([, value]) => value.length).join("\n");

// Returns what the parameters name and this report lacks, as a link from another report may.
function setControls(parameters) {
  const lacking = [];
  for (const name of SINGLE_FILTERS) {
    control(name).value = parameters.get(name) ?? "";
    if (control(name).selectedIndex !== -1) continue;
    control(name).value = "";
    lacking.push(`${name === "show" ? "filter" : name} “${parameters.get(name)}”`);
  }
  const named = parameters.getAll("backend").filter(Boolean);
  for (const box of backendBoxes()) box.checked = named.includes(box.value);
  return [...named.filter((label) => !labels.includes(label)).map((label) => `backend “${label}”`), ...lacking];
}

// Compares each op, dtype and mode across the backends that checked it. A known failure is still a failure.
function comparison(ops, lanes, dtypes, severity) {
  const outcome = (place) => severityAt(place) ?? (stateAt(place).name === "pass" ? "pass" : "inconclusive");
  const modes = [...new Set(lanes.map((lane) => lane.mode))].map((mode) => lanes.filter((lane) => lane.mode === mode));
  const found = { places: new Set(), shared: 0, differing: 0 };
  for (const slot of ops.flatMap((op) => op.slots).filter((slot) => dtypes.includes(slot.dtype))) {
    for (const peers of modes) {
      const checked = peers.map((lane) => lane.start + slot.at).filter((place) => stateAt(place).is_checked);
      if (checked.length < 2) continue;
      found.shared++;
      const outcomes = new Set(checked.map(outcome));
      if (outcomes.size < 2 || (severity && !outcomes.has(severity))) continue;
      found.differing++;
      for (const place of checked) found.places.add(place);
    }
  }
  return found;
}

function whyNoDifferences({ shared }, lanes, severity) {
  if (new Set(lanes.map((lane) => lane.label)).size < 2) return "It takes two backends to compare.";
  if (!shared) return "No two of these backends checked the same op in the same dtype and mode.";
  return severity ? `No difference involves a failure that is ${severity}.` : "These backends agree wherever two were checked.";
}

// Formats such as float8 belong to a few ops, and their blank columns would take half of the width.
function rareDtypes(ops, dtypes) {
  if (dtypes.length <= MOST_DTYPES_UNFOLDED) return [];
  const rare = dtypes.filter((dtype) => ops.filter((op) => op.slotOf.has(dtype)).length < ops.length * RARE_SHARE);
  const withNoOther = ops.filter((op) => op.slots.every((slot) => rare.includes(slot.dtype)));
  return rare.filter((dtype) => !withNoOther.some((op) => op.slotOf.has(dtype)));
}

// The ops, the lanes and each lane's dtypes that have something to show.
function selection() {
  const chosen = chosenFilters();
  const allows = (name, value) => ["", value].includes(chosen[name]);
  const words = chosen.q.toLowerCase().split(/\s+/).filter(Boolean);
  const isNamed = (op) => words.every((word) => `${op.name} ${op.family} ${op.summary}`.toLowerCase().includes(word));
  const candidates = grid.ops.filter((op) => allows("family", op.family) && isNamed(op));
  const allLanes = grid.lanes.filter(
    (lane) => allows("mode", lane.mode) && (!chosen.backend.length || chosen.backend.includes(lane.label)),
  );
  const allDtypes = grid.dtypes.filter((dtype) => allows("dtype", dtype));

  const compared = chosen.show === "differences" && comparison(candidates, allLanes, allDtypes, chosen.severity);
  const isShown = SHOW.get(chosen.show)?.[1] ?? (() => true);
  const test = (place) => (compared ? compared.places.has(place) : isShown(place) && allows("severity", severityAt(place)));
  const placeOf = (op, lane, dtype) => {
    const place = lane.start + op.slotOf.get(dtype);
    return op.slotOf.has(dtype) && test(place) ? place : null;
  };

  const rare = chosen.show || chosen.severity ? [] : rareDtypes(candidates, allDtypes);
  const isNotable = (place) => isProblem(place) || changed.has(place);
  const lanes = [], folded = new Set();
  let position = 0;
  for (const lane of allLanes) {
    const dtypes = [];
    for (const dtype of allDtypes) {
      const column = candidates.map((op) => placeOf(op, lane, dtype)).filter((place) => place !== null);
      if (!column.length) continue;
      if (rare.includes(dtype) && !column.some(isNotable)) folded.add(dtype);
      else dtypes.push(dtype);
    }
    if (dtypes.length) lanes.push({ ...lane, dtypes, position });
    position += dtypes.length;
  }
  // One for each of the lane's dtypes, with null where there is nothing to show.
  const places = (op, lane) => lane.dtypes.map((dtype) => placeOf(op, lane, dtype));
  const ops = candidates.filter((op) => lanes.some((lane) => places(op, lane).some((place) => place !== null)));

  let summary = `${countText(ops.length)} of ${counted(grid.ops.length, "op")}`;
  let whyEmpty = grid.ops.length ? "No op matches these filters." : "Nothing was checked.";
  if (compared && candidates.length) {
    const { differing, shared } = compared;
    summary = `They differ in ${countText(differing)} of the ${counted(shared, "cell")} that two or more checked`;
    whyEmpty = whyNoDifferences(compared, allLanes, chosen.severity);
  }
  return { ops, lanes, places, folded: [...folded], summary, whyEmpty };
}
