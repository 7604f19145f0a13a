// The panel that a cell opens to.

const dialog = find("#detail");
const section = (title, ...content) => html("section", {}, html("h3", {}, title), content);
const paragraph = (...content) => html("p", {}, content);
const terms = (pairs) =>
  pairs.filter(([, value]) => value).map(([name, value]) => [html("dt", {}, name), html("dd", {}, value)]);

function countsSection({ counts: numbers, reason, inconclusive, sampling, coverage, accepted }) {
  const [cases, failed, declined, dropped, elements, judged, decisive] = numbers;
  const counts = terms([
    ["cases run", countText(cases)],
    ["failed", countText(failed)],
    ["declined", countText(declined)],
    ["dropped", countText(dropped)],
    ["elements", countText(elements)],
    ["results judged", countText(judged)],
    ["of them decisive", countText(decisive)],
  ]);
  return [
    cases + declined + dropped > 0 && html("dl", { class: "counts" }, counts.map((pair) => html("div", {}, pair))),
    inconclusive && paragraph(html("strong", {}, "Inconclusive: "), inconclusive),
    reason && paragraph(declined ? "Declined: " : "Reason: ", reason),
    coverage && paragraph("Budgeted: ", coverage),
    accepted && paragraph("Known: ", accepted),
    sampling && paragraph("Cases: ", sampling),
  ];
}

function coverageSection({ crossings = [], largest = [], bySize = [], undecided, noise }) {
  const figures = (pairs) =>
    pairs.length > 0 && html("dl", { class: "counts" }, terms(pairs).map((pair) => html("div", {}, pair)));
  const shares = crossings.map(([words, share, met, possible]) => [
    words,
    [share, " ", quiet(`${countText(met)} of ${countText(possible)}`)],
  ]);
  const lengths = largest.map(([name, length]) => [["largest ", html("code", {}, name)], countText(length)]);
  const rows = bySize.map(([sizes, judged, share]) => [sizes, countText(judged), share || "–"]);
  const content = [
    figures(shares),
    figures(lengths),
    noise && paragraph("On random data: ", noise, ". A cell fails from about 2 times, or with a bias of 0.7 times."),
    undecided && paragraph(html("strong", {}, "Undecided: "), undecided),
    rows.length > 0 && numberTable(["Elements in a case", "Results judged", "Decisive"], rows),
  ];
  return content.some(Boolean) && section("Coverage", content);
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
  const file = failure.file && html("span", { class: "quiet" }, "Beside this report: ", html("code", {}, failure.file));
  if (!script) return html("div", {}, find("#script-left-out").content.cloneNode(true), file);
  const source = html("pre", { class: "script", tabindex: 0 }, script);
  const status = html("span", { class: "quiet", role: "status" });
  const button = html("button", { type: "button" }, "Copy reproducer");
  button.addEventListener("click", () => copy(script, source, status));
  return [
    html("div", { class: "actions" }, button, status, file),
    html("details", {}, html("summary", {}, "Show the script"), source),
  ];
}

function failureCard(failure, op, script, open) {
  const block = (text) => text && html("pre", {}, text);
  const facts = terms([
    ["Known", failure.known],
    ["Kernel", failure.kernel !== op.name && html("code", {}, failure.kernel)],
    ["Input", block(failure.inputs.join("\n"))],
    ["Got", block(failure.got)],
    ["Allowed", block(failure.allowed)],
    ["Finding", html("code", { class: "message" }, failure.message)],
    ...failure.notes.map((note) => ["Note", note]),
  ]);
  return html(
    "details",
    { class: `failure ${failure.known ? "known" : "fail"}`, open },
    html("summary", {}, failure.title, " ", failure.known && quiet("known")),
    html("dl", { class: "facts" }, facts),
    reproducer(failure, script),
  );
}

async function failuresSection(place, failures) {
  const { runtime, scripts } = await unpack("scripts");
  const cards = failures.map((failure, rank) => {
    const own = scripts[`${place}.${rank}`];
    return failureCard(failure, slotAt(place).op, own && own + runtime, rank === 0);
  });
  return section(failures.length > 1 ? `${failures.length} kinds of failure` : "Failure", cards);
}

function accuracySection(accuracy) {
  const { worst, where, nonFinite } = accuracy;
  const unbounded = paragraph(
    "Worst error: ",
    html("strong", { class: "non-finite" }, `not finite, in ${wrongResults(nonFinite)}`),
    ", such as a NaN or infinity where it does not belong, or a missing one.",
  );
  const finite = paragraph(
    nonFinite ? "Worst finite error: " : "Worst error measured: ",
    html("strong", {}, `${ulpText(worst)} ULP`),
    worst > 0 && [", where ", html("code", {}, where)],
  );
  return section("Accuracy", nonFinite > 0 && unbounded, where !== "" && finite, plots(accuracy));
}

async function detailBody(place) {
  const { op, contract } = slotAt(place);
  const details = (await unpack("details"))[place];
  const changes = grid.changes.filter((change) => change.place === place);
  const declarations = details?.declared.map(([kernel, words]) =>
    paragraph(html("code", {}, kernel || op.name), " declares ", html("strong", {}, words)),
  );
  const under = details?.under.map((words) => paragraph("Judged under: ", html("strong", {}, words)));
  return [
    section(
      "Result",
      paragraph(stateAt(place).meaning, " ", !details && laneAt(place).error),
      changes.map((change) => paragraph(html("strong", {}, `${CHANGE_WORDS[change.kind]}: `), change.detail)),
      details && countsSection(details),
      exhaustive.has(place) && paragraph("Exhaustive: every input in the op's domain was tried."),
      details?.sweep.length > 0 && html("pre", {}, details.sweep.join("\n")),
    ),
    section(
      "Contract",
      paragraph(html("code", {}, op.name), ": ", op.summary),
      paragraph(details?.contract ?? contract),
      under,
      declarations,
    ),
    details?.failures.length > 0 && (await failuresSection(place, details.failures)),
    details && coverageSection(details),
    details?.accuracy && accuracySection(details.accuracy),
  ];
}

async function openDetail(place) {
  const slot = slotAt(place), lane = laneAt(place), state = stateAt(place);
  const close = html("button", { type: "button" }, "Close");
  close.addEventListener("click", () => dialog.close());
  const gate = blocking.has(place) && ", fails the gate";
  const title = html("h2", { id: "detail-title" }, `${slot.op.name} ${slot.dtype}: ${state.words}`, gate);
  const header = html(
    "header",
    {},
    html("span", { class: markClasses(place), "aria-hidden": true }, state.mark),
    html("div", {}, title, quiet(`${lane.label}, ${lane.mode} · ${lane.machine}`)),
    close,
  );
  dialog.replaceChildren(header, html("div", { class: "detail-body" }, await detailBody(place)));
  setParameters({ cell: nameOf(place) });
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
}

// The event comes a moment late, when another cell may be open already.
dialog.addEventListener("close", () => dialog.open || setParameters({ cell: "" }));
dialog.addEventListener("click", (event) => {
  if (event.target === dialog && event.offsetX < 0) dialog.close();
});
