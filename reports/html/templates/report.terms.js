// Explains a term where it stands, to a pointer, a finger or the keyboard.

// The stem of a file's name, as in kernels.py, is no term.
const TERM_PATTERN = new RegExp(`\\b(?:${grid.terms.map(([pattern]) => `(${pattern})`).join("|")})\\b(?!\\.[a-z])`, "gi");
const UNEXPLAINED = ".literal, .term, .mark, button, select, label, summary, pre, svg, h1, script, #meaning";
const explainedIn = new WeakMap();
const meaning = find("#meaning");
let explaining = null;

// Marks each term the first time that it stands in a section, or in a part that folds.
function explainTerms(root) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT), texts = [];
  while (walker.nextNode()) if (!walker.currentNode.parentElement.closest(UNEXPLAINED)) texts.push(walker.currentNode);
  for (let text of texts) {
    const scope = text.parentElement.closest("section, details, header, thead") ?? root;
    if (!explainedIn.has(scope)) explainedIn.set(scope, new Set());
    const explained = explainedIn.get(scope);
    let offset = 0;
    for (const match of [...text.data.matchAll(TERM_PATTERN)]) {
      const number = match.slice(1).findIndex(Boolean);
      if (explained.has(number)) continue;
      explained.add(number);
      const word = text.splitText(match.index - offset);
      text = word.splitText(match[0].length);
      offset = match.index + match[0].length;
      word.replaceWith(html("span", { class: "term", tabindex: 0, "data-meaning": grid.terms[number][1] }, match[0]));
    }
  }
}

function showMeaning(term) {
  if (term === explaining) return;
  explaining?.removeAttribute("aria-describedby");
  explaining = term;
  if (meaning.matches(":popover-open")) meaning.hidePopover();
  if (!term) return;
  // An open dialog hides all that is outside it from screen readers.
  (term.closest("dialog") ?? document.body).append(meaning);
  meaning.textContent = term.dataset.meaning;
  term.setAttribute("aria-describedby", "meaning");
  meaning.showPopover();
  placeMeaning();
}

function placeMeaning() {
  if (!explaining) return;
  const word = explaining.getBoundingClientRect(), { offsetWidth: width, offsetHeight: height } = meaning;
  const fitsBelow = word.bottom + height + 12 < innerHeight;
  meaning.style.left = `${Math.max(8, Math.min(word.left, document.documentElement.clientWidth - width - 8))}px`;
  meaning.style.top = `${fitsBelow ? word.bottom + 6 : word.top - height - 6}px`;
}

for (const type of ["pointerover", "focusin", "click"]) {
  addEventListener(type, ({ target }) => showMeaning(target.closest?.(".term") ?? null));
}
addEventListener("scroll", placeMeaning, true);
addEventListener("keydown", (event) => {
  if (event.key !== "Escape" || !explaining) return;
  // Otherwise it closes the cell too, which is wanted unless the keyboard is on the term.
  if (explaining === document.activeElement) event.preventDefault();
  showMeaning(null);
});
