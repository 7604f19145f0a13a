// Draws the matrix. An op's marks in a lane are made only when they come near the view.

const table = find("#matrix");
const scroller = find("#scroller");
const DRAW_AHEAD_PIXELS = 80;
// A span costs much less to style and lay out than a button.
const BLANK_MARK = html("span", { role: "button", tabindex: -1 });
const MARK_PIXELS = 25;
const WIDEST_NAME_PIXELS = 220;
const ruler = new OffscreenCanvas(1, 1).getContext("2d");
ruler.font = `bold 14px ${getComputedStyle(table).fontFamily}`;
let shown, opRows;

// Wide enough for its marks and its name, which wraps only if it is very long.
function laneWidth({ label, mode, dtypes }) {
  const name = Math.min(WIDEST_NAME_PIXELS, Math.max(...[label, mode].map((text) => ruler.measureText(text).width)) + 2);
  return 20 + Math.ceil(Math.max(dtypes.length * MARK_PIXELS, name));
}

function laneHeader(lane) {
  const name = html(
    "div",
    { class: "lane" },
    literal(lane.label),
    " ",
    quiet(lane.mode),
    lane.ambiguous && html("div", { class: "quiet literal" }, lane.machine),
  );
  const header = html("th", { scope: "col" }, name, html("div", { class: "strip" }));
  header.style.setProperty("--lane-width", `${laneWidth(lane)}px`);
  return header;
}

function drawMatrix() {
  shown = selection();
  const { ops, lanes } = shown;
  const body = html("tbody");
  opRows = ops.map((op, at) => {
    if (op.family !== ops[at - 1]?.family) {
      const heading = html("th", { colspan: lanes.length + 1 }, html("span", {}, op.family));
      body.append(html("tr", { class: "family" }, heading));
    }
    return body.appendChild(html("tr", { class: "op" }));
  });
  const longest = (names) => Math.max(0, ...names.map((name) => name.length));
  scroller.style.setProperty("--op-letters", longest(ops.map((op) => op.name)));
  scroller.style.setProperty("--dtype-letters", Math.min(20, longest(lanes.flatMap((lane) => lane.dtypes))));
  table.style.setProperty("--lanes-width", `${lanes.reduce((sum, lane) => sum + laneWidth(lane), 0)}px`);
  const corner = html("th", { scope: "col" }, quiet("op"));
  table.replaceChildren(html("thead", {}, html("tr", {}, corner, lanes.map(laneHeader))), body);
  explainTerms(table.tHead);

  scroller.hidden = !ops.length;
  find("#empty").hidden = ops.length > 0;
  find("#empty").textContent = shown.whyEmpty;
  find("#shown").textContent = shown.summary;
  const { folded } = shown;
  find("#folded").hidden = !folded.length;
  find("#folded").textContent =
    `Left out, since few ops have them and they show no problem: ${counted(folded.length, "dtype")}, such as ${folded[0]}. ` +
    "Choose a dtype or search for an op to see them.";
  find("#clear").hidden = !filterKey(chosenFilters());
  drawVisible();
  if (ops.length) nearestMark(0, 0).tabIndex = 0;
}

function markAt(place) {
  const slot = slotAt(place), lane = laneAt(place), state = stateAt(place);
  const words = [
    `${slot.op.name} ${slot.dtype} on ${lane.label}, ${lane.mode}: ${state.words}`,
    severityAt(place) !== state.name && severityAt(place),
    declining.has(place) && "some cases declined or dropped",
    declaring.has(place) && "under a declaration",
    exhaustive.has(place) && "every input tried",
    changed.has(place) && "changed",
    blocking.has(place) && "fails the gate",
  ].filter(Boolean).join(", ");
  const mark = BLANK_MARK.cloneNode();
  mark.setAttribute("data-place", place);
  return Object.assign(mark, { className: markClasses(place), ariaLabel: words, textContent: state.mark });
}

function strip(row, lane) {
  const op = shown.ops[row], cells = opRows[row].cells;
  if (!cells.length) opRows[row].append(html("th", { scope: "row", title: `${op.name}: ${op.summary}` }, op.name));
  while (cells.length < lane + 2) opRows[row].insertCell();
  const cell = cells[lane + 1];
  if (!cell.firstChild) {
    const places = shown.places(op, shown.lanes[lane]);
    const marks = places.map((place) => (place === null ? html("span") : markAt(place)));
    cell.append(html("div", { class: "strip" }, marks));
  }
  return cell.firstChild;
}

function drawVisible() {
  const view = scroller.getBoundingClientRect();
  const near = (elements, start, end) =>
    elements.flatMap((element, at) => {
      const box = element.getBoundingClientRect();
      return box[end] > view[start] - DRAW_AHEAD_PIXELS && box[start] < view[end] + DRAW_AHEAD_PIXELS ? [at] : [];
    });
  const headers = [...table.rows[0].cells].slice(1);
  const lanes = near(headers, "left", "right"), rows = near(opRows, "top", "bottom");
  for (const lane of lanes) {
    const names = headers[lane].lastChild;
    if (!names.firstChild) names.append(...shown.lanes[lane].dtypes.map((name) => html("span", {}, name)));
    for (const row of rows) strip(row, lane);
  }
}

// The mark in a row that is closest to a position, counted in dtypes across all lanes.
function nearestMark(row, position, accepts = () => true) {
  const places = shown.lanes.flatMap((lane) => shown.places(shown.ops[row], lane));
  const [best] = [...places.keys()]
    .filter((at) => places[at] !== null && accepts(at))
    .sort((a, b) => Math.abs(a - position) - Math.abs(b - position));
  if (best === undefined) return null;
  const lane = shown.lanes.findLastIndex((each) => each.position <= best);
  return strip(row, lane).children[best - shown.lanes[lane].position];
}

// Null if the filters hide it.
function markOf(place) {
  const row = shown.ops.indexOf(slotAt(place).op);
  const lane = shown.lanes.findIndex((each) => each.start === laneAt(place).start);
  return row < 0 || lane < 0 ? null : strip(row, lane).querySelector(`[data-place="${place}"]`);
}

function handleKey(event) {
  const mark = event.target, cell = mark.closest("td");
  if (!cell || event.altKey || event.ctrlKey || event.metaKey) return;
  const row = opRows.indexOf(cell.parentNode);
  const position = shown.lanes[cell.cellIndex - 1].position + [...mark.parentNode.children].indexOf(mark);
  const down = (rows) => nearestMark(Math.max(0, Math.min(opRows.length - 1, row + rows)), position);
  const action = {
    ArrowLeft: () => nearestMark(row, position, (at) => at < position),
    ArrowRight: () => nearestMark(row, position, (at) => at > position),
    ArrowUp: () => down(-1),
    ArrowDown: () => down(1),
    PageUp: () => down(-10),
    PageDown: () => down(10),
    Home: () => nearestMark(row, 0),
    End: () => nearestMark(row, shown.lanes.length * grid.dtypes.length),
    Enter: () => mark.click(),
    " ": () => mark.click(),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action()?.focus();
}

const tabStop = () => table.querySelector('.mark[tabindex="0"]');

table.addEventListener("keydown", handleKey);
// The whole matrix is one stop for Tab, at the mark that last had the focus.
table.addEventListener("focusin", (event) => {
  if (!event.target.matches(".mark")) return;
  tabStop().tabIndex = -1;
  event.target.tabIndex = 0;
});
table.addEventListener("pointerover", ({ target }) => {
  if (target.ariaLabel) target.title = target.ariaLabel;
});
scroller.addEventListener("scroll", drawVisible);
addEventListener("resize", drawVisible);
