// The worst failure, and each backend's causes: the serious ones in full, and the rest a line each.
// A cause is a list of [place, which of that cell's failures, its severity], the clearest first.

const CARDS_AT_FIRST = 4;
const LINES_AT_FIRST = 8;
const MOST_UNFOLDED = 20;
const MORE_CAUSES = 50;

const causeOf = (place, rank) =>
  grid.causes.flatMap((group) => group.list).find((cause) => cause.some(([at, which]) => at === place && which === rank)) ?? [];

function causeCard(tag, cause, failure, lead) {
  const [[place], ...others] = cause;
  const formula = failure.formula && html("details", {}, html("summary", {}, "Show"), block(failure.formula));
  const title = html("span", {}, lead, cellLink(cause[0]), " ", failure.title, " ", severityTag(failure));
  return html(
    tag,
    { class: `failure ${stateOfFailure(failure).name}` },
    html("h3", {}, failureMark(failure), title),
    failureFacts(failure, slotAt(place).op, formula, others),
  );
}

function causeLine(cause, failure, isWorst) {
  const more = cause.length > 1 && quiet(`and ${counted(cause.length - 1, "more cell")}`);
  const words = [cellLink(cause[0]), " ", inOneLine(failure), " ", severityTag(failure), " ", more];
  return html("li", {}, failureMark(failure), html("span", {}, words, " ", isWorst && quiet("(in full at the top)")));
}

async function drawCauses() {
  if (!grid.worst) return;
  const details = await unpack("details");
  const failureOf = ([[place, rank]]) => details[place].failures[rank];
  const isWorst = (cause) => String(cause[0]) === String(grid.worst[0]);
  const isInFull = (cause) => stateOfFailure(failureOf(cause)).name === "serious" && !isWorst(cause);
  const lead = ["Worst, in ", literal(laneAt(grid.worst[0][0]).label), ": "];
  find("#overview").append(causeCard("article", grid.worst, failureOf(grid.worst), lead));

  const isShort = grid.causes.flatMap((group) => group.list).length <= MOST_UNFOLDED;
  for (const { label, tally, list } of grid.causes) {
    const open = isShort || list.some(isWorst);
    const group = html("details", { class: "causes", "data-label": label, open }, html("summary", {}, label, " ", quiet(tally)));
    const card = (cause) => causeCard("li", cause, failureOf(cause));
    const line = (cause) => causeLine(cause, failureOf(cause), isWorst(cause));
    const lines = (causes) => fillGradually(html("ul", { class: "lines" }), causes, line, LINES_AT_FIRST, MORE_CAUSES);
    const fill = () => {
      if (!group.open || group.children.length > 1) return;
      group.append(
        lines(list.filter(isWorst)),
        fillGradually(html("ul", { class: "cards" }), list.filter(isInFull), card, CARDS_AT_FIRST, MORE_CAUSES),
        lines(list.filter((cause) => !isInFull(cause) && !isWorst(cause))),
      );
      explainTerms(group);
    };
    group.addEventListener("toggle", fill);
    find("#failures").append(group);
    fill();
  }
}

function showCauses(label) {
  const group = [...document.querySelectorAll(".causes")].find((each) => each.dataset.label === label);
  group.open = true;
  group.scrollIntoView();
  group.firstChild.focus();
}
