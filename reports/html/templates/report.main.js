// Connects the controls, the address and the parts of the page.

const notice = find("#link-notice");
let drawnFilters = null;

const applyTheme = () => (document.documentElement.dataset.theme = control("theme").value);

function redraw() {
  const key = filterKey(chosenFilters());
  if (key === drawnFilters) return;
  // If the page got shorter it would scroll, and move the controls from under the pointer.
  if (drawnFilters !== null) find("#results").style.minHeight = `${find("#results").offsetHeight}px`;
  drawnFilters = key;
  scroller.scrollTo(0, 0);
  drawMatrix();
}

function filtersChanged(name) {
  notice.hidden = true;
  redraw();
  takeStep(name, { ...chosenFilters(), cell: "", failure: "" }, name === "q");
}

function goToResults() {
  // Leaves room to bring the results to the top, however few they are.
  find("#results").classList.add("visited");
  find("#results").scrollIntoView();
}

// `isNew` is for a link, as against a step back or forward, where the browser restores the view by itself.
function followAddress(isNew) {
  const parameters = urlParameters();
  const lacking = setControls(parameters), name = parameters.get("cell"), place = placeNamed(name);
  if (name && place < 0) lacking.push(`cell “${name}”`);
  notice.hidden = !lacking.length;
  notice.textContent = `This report has no ${lacking.join(" and no ")}, which the link names. The rest of the link applies.`;

  // The theme is no step, so it stays as it is.
  if (isNew && ["light", "dark"].includes(parameters.get("theme"))) control("theme").value = parameters.get("theme");
  amendStep({ theme: control("theme").value });
  applyTheme();
  redraw();

  if (isNew && (drawnFilters || name || lacking.length)) goToResults();
  if (place < 0) return hideDetail();
  // Closing the cell then leads to its mark.
  if (isNew) markOf(place)?.focus();
  showDetail(place, Number(parameters.get("failure") ?? 1) - 1);
}

find(".filters").addEventListener("input", (event) => filtersChanged(event.target.name));
find("#clear").addEventListener("click", () => {
  setControls(new URLSearchParams());
  filtersChanged("clear");
  control("q").focus();
});
find("#to-matrix").addEventListener("click", () => {
  goToResults();
  (tabStop() ?? control("q")).focus({ preventScroll: true });
});
find("#to-failures")?.addEventListener("click", () => {
  showCauses(laneAt(grid.worst[0][0]).label);
  find("#failures").scrollIntoView();
});
find("#to-history")?.addEventListener("click", () => find("#history").scrollIntoView());
control("theme").addEventListener("input", () => {
  applyTheme();
  amendStep({ theme: control("theme").value });
});
control("q").addEventListener("keydown", (event) => {
  if (event.key !== "ArrowDown") return;
  event.preventDefault();
  tabStop()?.focus();
});
addEventListener("click", (event) => {
  const { place, rank = 0, causes } = event.target.closest("[data-place], [data-causes]")?.dataset ?? {};
  if (place !== undefined) openDetail(Number(place), Number(rank));
  if (causes !== undefined) showCauses(causes);
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || dialog.open || event.target === control("q")) return;
  event.preventDefault();
  control("q").focus();
});

fillControls();
drawChanges();
await drawCauses();
explainTerms(document.body);
watchAddress(followAddress);
followAddress(true);
