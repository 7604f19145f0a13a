// Lists the changes from a baseline or an earlier run.

const CHANGE_WORDS = {
  broken: "Newly broken",
  lost: "No longer checked",
  narrowed: "Narrowed",
  fixed: "Fixed",
  less_accurate: "Less accurate, within the limit",
};
const CHANGES_LISTED_AT_FIRST = 4;

function changeItem(change) {
  const name =
    change.place === null
      ? html("strong", {}, change.cell)
      : html("button", { type: "button", class: "link", "data-place": change.place }, change.cell);
  return html("li", {}, name, " ", quiet(change.lane), " ", change.detail);
}

function changeGroup(words, changes) {
  const { blocking } = changes[0];
  const list = fillGradually(html("ul"), changes, changeItem, CHANGES_LISTED_AT_FIRST);
  const summary = html("summary", {}, `${words}: ${countText(changes.length)} `, blocking && quiet("fails the gate"));
  return html("details", { open: blocking, class: blocking && "blocking" }, summary, list);
}

function drawChanges() {
  for (const [kind, words] of Object.entries(CHANGE_WORDS)) {
    for (const blocking of [true, false]) {
      const changes = grid.changes.filter((change) => change.kind === kind && change.blocking === blocking);
      const heading = kind === "broken" && !blocking ? `${words}, too mildly to fail the gate` : words;
      if (changes.length) find("#changes").append(changeGroup(heading, changes));
    }
  }
}
