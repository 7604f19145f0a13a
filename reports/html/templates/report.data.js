// Unpacks the embedded data. A place is one op and dtype (a slot) in one backend's mode (a lane).

const unpacked = {};

function unpack(name) {
  if (!unpacked[name]) {
    const text = atob(find(`#packed-${name}`).textContent);
    const bytes = new Uint8Array(text.length);
    for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
    const inflated = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
    unpacked[name] = new Response(inflated).json();
  }
  return unpacked[name];
}

const grid = await unpack("grid");
grid.lanes.forEach((lane, at) => (lane.start = at * grid.slotCount));
for (const op of grid.ops) op.slotOf = new Map(op.slots.map((slot) => [slot.dtype, slot.at]));

const slots = grid.ops.flatMap((op) => op.slots.map((slot) => ({ ...slot, op })));
const labels = [...new Set(grid.lanes.map((lane) => lane.label))];
const declining = new Set(grid.declining);
const declaring = new Set(grid.declaring);
const exhaustive = new Set(grid.exhaustive);
const changed = new Set(grid.changes.map((change) => change.place));
const blocking = new Set(grid.changes.filter((change) => change.blocking).map((change) => change.place));
const TRAITS = Object.entries({ declining, declaring, exhaustive, changed, blocking });

const stateAt = (place) => grid.states[grid.stateByPlace[place]];
const severityAt = (place) => grid.severityByPlace[place];
const slotAt = (place) => slots[place % grid.slotCount];
const laneAt = (place) => grid.lanes[Math.floor(place / grid.slotCount)];

// Unlike the number of a place, its name means the same in the report of a later run.
function nameOf(place) {
  const slot = slotAt(place), lane = laneAt(place);
  return [lane.label, slot.op.name, slot.dtype, lane.mode].join(":");
}

const placeNamed = (name) => (name ? grid.stateByPlace.findIndex((_, place) => nameOf(place) === name) : -1);

const markClasses = (place) =>
  ["mark", stateAt(place).name, ...TRAITS.filter(([, places]) => places.has(place)).map(([name]) => name)].join(" ");
