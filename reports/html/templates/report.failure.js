// One failure in full, for the list of causes and for an opened cell.

const OTHERS_AT_FIRST = 5;

const stateOfFailure = (failure) => grid.states.find((state) => state.name === (failure.known ? "known" : failure.severity));

function failureMark(failure) {
  const { name, mark } = stateOfFailure(failure);
  return html("span", { class: `mark ${name}`, "aria-hidden": true }, mark);
}

const severityTag = (failure) => html("span", { class: "tag" }, failure.known && "known, ", failure.severity);
// A failure with no value has a headline that says what happened.
const inOneLine = ({ got, headline, title }) => (got ? [headline, " ", quiet(title)] : [title, " ", quiet(headline)]);

function cellLink([place, rank]) {
  const { op, dtype } = slotAt(place), { mode } = laneAt(place);
  const words = `${op.name} ${dtype}${mode === "eager" ? "" : ` ${mode}`}`;
  return html("button", { type: "button", class: "link", "data-place": place, "data-rank": rank }, words);
}

// `formula` is given only where it is not printed elsewhere. `others` are the other cells with the same cause.
function failureFacts(failure, op, formula, others) {
  const link = (other) => html("li", {}, cellLink(other), other[2] !== failure.severity && quiet(` (${other[2]})`));
  const links = fillGradually(html("ul", { class: "others" }), others, link, OTHERS_AT_FIRST);
  const facts = definitions([
    ["Known", failure.known],
    ["Kernel", failure.kernel !== op.name && code(failure.kernel)],
    ["Formula", formula],
    ["Input", block(failure.inputs.join("\n"), "input")],
    ["Got", block(failure.got, "got")],
    ["Right", block(failure.right, "right")],
    ["Allowed", (!failure.right || !failure.message.includes(failure.allowed)) && block(failure.allowed, "allowed")],
    ["Detail", html("code", { class: "message" }, failure.message)],
    ...failure.notes.map((note) => ["Note", note]),
    ["Also in", others.length > 0 && links],
    ["Next step", failure.next && html("span", { class: "next" }, failure.next)],
  ]);
  return html("dl", { class: "facts" }, facts);
}

async function copy(script, source, status) {
  try {
    await navigator.clipboard.writeText(script);
    status.textContent = "Copied";
  } catch {
    // Browsers offer no clipboard over plain HTTP, where many CI servers keep their artifacts.
    source.parentNode.open = true;
    getSelection().selectAllChildren(source);
    status.textContent = "Selected: press Ctrl+C or ⌘C";
  }
}

function reproducer(failure, script) {
  const file = failure.file && html("span", { class: "quiet" }, "Beside this report: ", code(failure.file));
  if (!script) return html("div", {}, find("#script-left-out").content.cloneNode(true), file);
  const source = html("pre", { class: "script", tabindex: 0 }, script);
  const status = html("span", { class: "quiet", role: "status" });
  const button = html("button", { type: "button" }, "Copy reproducer");
  button.addEventListener("click", () => copy(script, source, status));
  return [
    html("div", { class: "actions" }, button, status, file),
    html("details", {}, html("summary", {}, "Show the script, which runs from the project's folder"), source),
  ];
}
