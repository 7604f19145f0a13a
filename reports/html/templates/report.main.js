// Connects the controls, the URL and the parts of the page.

const applyTheme = () => (document.documentElement.dataset.theme = control("theme").value);

function filtersChanged() {
  // If the page got shorter it would scroll, and move the controls from under the pointer.
  const panel = scroller.parentNode;
  panel.style.minHeight = `${panel.offsetHeight}px`;
  scroller.scrollTop = 0;
  drawMatrix();
  setParameters(Object.fromEntries(FILTERS.map((name) => [name, control(name).value])));
}

function followUrl() {
  controlsFromUrl();
  applyTheme();
  drawMatrix();
  const place = placeNamed(urlParameters().get("cell"));
  if (place >= 0) openDetail(place);
  else dialog.close();
}

find(".filters").addEventListener("input", filtersChanged);
find("#clear").addEventListener("click", () => {
  for (const name of FILTERS) control(name).value = "";
  filtersChanged();
  control("q").focus();
});
find("#to-matrix").addEventListener("click", () => {
  find(".filters").scrollIntoView();
  (tabStop() ?? control("q")).focus();
});
control("theme").addEventListener("input", () => {
  applyTheme();
  setParameters({ theme: control("theme").value });
});
control("q").addEventListener("keydown", (event) => {
  if (event.key !== "ArrowDown") return;
  event.preventDefault();
  tabStop()?.focus();
});
addEventListener("click", (event) => {
  const opener = event.target.closest("[data-place]");
  if (opener) openDetail(Number(opener.dataset.place));
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || dialog.open || event.target === control("q")) return;
  event.preventDefault();
  control("q").focus();
});
addEventListener("hashchange", followUrl);

fillControls();
drawChanges();
followUrl();
