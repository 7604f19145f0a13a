// The panel that a cell opens to.

const dialog = find("#detail");
// These differ while a cell is being unpacked.
let wantedPlace = null, shownPlace = null;

async function failuresSection(place, failures, opened) {
  const { runtime, scripts } = await unpack("scripts");
  const cards = failures.map((failure, rank) => {
    const own = scripts[`${place}.${rank}`];
    const summary = [failureMark(failure), html("span", {}, inOneLine(failure), " ", severityTag(failure))];
    const others = causeOf(place, rank).filter(([at]) => at !== place);
    return html(
      "details",
      { class: `failure ${stateOfFailure(failure).name}`, open: rank === opened },
      html("summary", {}, summary),
      failureFacts(failure, slotAt(place).op, !sharedFormula(failures) && block(failure.formula), others),
      reproducer(failure, own && own + runtime),
    );
  });
  return section(failures.length > 1 ? `${failures.length} kinds of failure, the clearest first` : "Failure", cards);
}

// Those of a random program each have their own.
const sharedFormula = (failures) => failures.every((each) => each.formula === failures[0].formula) && failures[0]?.formula;

function verdictSection(place, details) {
  const changes = grid.changes.filter((change) => change.place === place);
  const state = stateAt(place), next = (details ?? laneAt(place)).next;
  return html(
    "section",
    { class: "verdict" },
    paragraph(state.meaning, " ", !details && laneAt(place).error),
    changes.map((change) => paragraph(html("strong", {}, `${CHANGE_WORDS[change.kind]}: `), change.detail)),
    details?.inconclusive && paragraph(html("strong", {}, "Inconclusive: "), details.inconclusive),
    details?.accepted && paragraph("Known: ", details.accepted),
    next && paragraph(html("strong", {}, "Next step: "), html("span", { class: "next" }, next)),
  );
}

function contractSection(place, details) {
  const { op, contract } = slotAt(place);
  const formula = details && sharedFormula(details.failures);
  return section(
    "Contract",
    html("p", { class: "literal" }, html("code", {}, op.name), op.summary && `: ${op.summary}`),
    formula && html("dl", { class: "facts" }, definitions([["Formula", block(formula)]])),
    paragraph(details?.contract ?? contract),
    details?.under.map((words) => paragraph("Judged under: ", html("strong", {}, words))),
    details?.declared.map(([kernel, words]) =>
      paragraph(code(kernel || op.name), " declares ", html("strong", {}, words)),
    ),
  );
}

async function detailBody(place, rank) {
  const details = (await unpack("details"))[place];
  const failures = details?.failures ?? [];
  return [
    verdictSection(place, details),
    failures.length > 0 && (await failuresSection(place, failures, failures[rank] ? rank : 0)),
    contractSection(place, details),
    details && [casesSection(details, exhaustive.has(place)), coverageSection(details), widthsSection(details)],
    details?.accuracy && accuracySection(details.accuracy),
  ];
}

// `rank` says which of its failures is unfolded.
async function showDetail(place, rank) {
  wantedPlace = place;
  const slot = slotAt(place), lane = laneAt(place), state = stateAt(place);
  const body = html("div", { class: "detail-body" }, await detailBody(place, rank));
  if (wantedPlace !== place) return;
  shownPlace = place;
  const gate = blocking.has(place) && ", fails the gate";
  const title = html("h2", { id: "detail-title", class: "literal" }, `${slot.op.name} ${slot.dtype}: ${state.words}`, gate);
  const close = html("button", { type: "button", autofocus: "" }, "Close");
  close.addEventListener("click", closeDetail);
  const header = html(
    "header",
    {},
    html("span", { class: markClasses(place), "aria-hidden": true }, state.mark),
    html("div", {}, title, html("span", { class: "quiet" }, literal(lane.label), `, ${lane.mode} · `, literal(lane.machine))),
    close,
  );
  showMeaning(null);
  dialog.replaceChildren(header, body);
  explainTerms(dialog);
  if (dialog.open) close.focus();
  else dialog.showModal();
  dialog.scrollTop = 0;
  if (rank) body.querySelector(".failure[open]")?.scrollIntoView({ block: "nearest" });
}

function hideDetail() {
  wantedPlace = shownPlace = null;
  showMeaning(null);
  dialog.close();
}

// Going from one cell to another is no further step, so that closing always leads back to the page.
function openDetail(place, rank) {
  const address = { cell: nameOf(place), failure: rank ? String(rank + 1) : "" };
  if (wantedPlace === null) takeStep("cell", address);
  else amendStep(address);
  showDetail(place, rank);
}

function closeDetail() {
  if (wantedPlace === null) return;
  hideDetail();
  undoStep("cell", { cell: "", failure: "" });
}

dialog.addEventListener("cancel", closeDetail);
// A browser may close it with no `cancel`. This event comes a moment late, when another cell may be wanted already.
dialog.addEventListener("close", () => dialog.open || wantedPlace !== shownPlace || closeDetail());
dialog.addEventListener("click", (event) => {
  if (event.target === dialog && event.offsetX < 0) closeDetail();
});
