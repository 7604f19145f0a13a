// What a cell's verdict rests on: the cases that ran, what they covered, and how close the results had to be.

const MANY_ULPS = 1000;
const WIDTH_CLASSES = [
  // The last bin of the histogram in each.
  [0, "only the correctly rounded value"],
  [3, "up to 4 ULP"],
  [7, "up to 64 ULP"],
  [HISTOGRAM_BINS - 2, "up to 2,048 ULP"],
  [HISTOGRAM_BINS - 1, "more than 2,048 ULP"],
];

const total = (counts) => counts.reduce((sum, count) => sum + count, 0);

// Never all or none by rounding.
function percentText(part, whole) {
  const percent = Math.round((100 * part) / whole);
  return percent === 100 && part < whole ? ">99%" : percent === 0 && part > 0 ? "<1%" : `${percent}%`;
}

function figures(pairs) {
  const shown = definitions(pairs);
  return shown.length > 0 && html("dl", { class: "counts" }, shown.map((pair) => html("div", {}, pair)));
}

function casesSection({ counts, reason, sampling, coverage, sweep, notes = [] }, isExhaustive) {
  const [cases, failed, declined, dropped, elements, judged, decisive] = counts;
  const ran = cases + declined + dropped > 0;
  const content = [
    ran &&
      figures([
        ["cases run", countText(cases)],
        ["failed", failed > 0 && countText(failed)],
        ["declined", declined > 0 && countText(declined)],
        ["dropped", dropped > 0 && countText(dropped)],
        ["elements", countText(elements)],
        ["results judged", countText(judged)],
        ["of them decisive", judged > 0 && percentText(decisive, judged)],
      ]),
    isExhaustive && paragraph("Exhaustive: every input in the op's domain was tried."),
    sweep.length > 0 && block(sweep.join("\n")),
    reason && paragraph(declined ? "Declined: " : "Reason: ", reason),
    coverage && paragraph("Budgeted: ", coverage),
    sampling && paragraph("Cases: ", sampling),
    notes.map((note) => html("p", { class: "note" }, html("strong", {}, "Note: "), note)),
  ];
  return content.flat().some(Boolean) && section(ran ? "What ran" : "Why nothing ran", content);
}

function coverageSection({ crossings = [], largest = [], shapes = [], bySize = [], undecided }) {
  const shares = crossings.map(([words, share, met, possible]) => [
    words,
    [share, " ", quiet(`${countText(met)} of ${countText(possible)}`)],
  ]);
  const axis = (name) => (name !== "..." ? html("var", { class: "literal" }, name) : largest.length > 1 ? "other axis" : "axis");
  const namedFirst = largest.toSorted(([a], [b]) => (a === "...") - (b === "..."));
  const lengths = namedFirst.map(([name, length]) => [["longest ", axis(name)], countText(length)]);
  const rows = bySize.map(([sizes, judged, share]) => [sizes, countText(judged), share || "–"]);
  const content = [
    figures([...shares, ...lengths]),
    lengths.length > 1 && aside("Each is the longest in any case, and they need not be of one case."),
    shapes.length > 0 && paragraph("Shapes that were asked for: ", code(shapes.join("; "))),
    undecided && paragraph(html("strong", {}, "Undecided: "), undecided),
    rows.length > 0 && numberTable(["Elements in a case", "Results judged", "Decisive"], rows),
  ];
  return content.some(Boolean) && section("Coverage", content);
}

function widthsSection({ accuracy, noise }) {
  const widths = accuracy?.widths ?? [], whole = total(widths);
  const rows = WIDTH_CLASSES.flatMap(([last, words], at) => {
    const count = total(widths.slice(at ? WIDTH_CLASSES[at - 1][0] + 1 : 0, last + 1));
    if (!count) return [];
    const filling = svg("rect", { width: `${(100 * count) / whole}%`, height: "100%" });
    return [[words, percentText(count, whole), svg("svg", { class: "bar", "aria-hidden": true }, filling)]];
  });
  const content = [
    rows.length > 0 && [
      aside("How far from the true value each accepted set reached, estimated from a sample of the results."),
      filled(numberTable(["Accepted", "Results", ""], rows), { class: "numbers widths" }, []),
    ],
    noise && paragraph("On random data: ", noise, ". A cell fails from about 2 times, however wide its sets are."),
  ];
  return content.some(Boolean) && section("How close the results had to be", content);
}

function worstError({ worst, where, truth, limit, relative, nonFinite }) {
  const size = relative === null ? `${ulpText(worst)} ULP` : `a relative error of ${ulpText(relative)}`;
  const opening = [nonFinite ? "Worst finite error: " : "Worst error measured: ", html("strong", {}, size)];
  if (!worst) return paragraph(opening);
  const limitSize = relative === null ? `${ulpText(limit ?? 0)} ULP` : ulpText((relative * limit) / worst);
  const isWide = worst > MANY_ULPS && worst <= limit;
  return [
    paragraph(opening, ", where ", code(where)),
    figures([
      ["true value", truth && literal(truth)],
      ["limit there", limit !== null && (limit >= 1e300 ? "none" : limitSize)],
    ]),
    isWide && aside("That is within its limit. Rounding alone can do this in a long sum, or where large terms nearly cancel."),
  ];
}

function accuracySection(accuracy) {
  const unbounded = paragraph(
    "Worst error: ",
    html("strong", { class: "non-finite" }, `not finite, in ${wrongResults(accuracy.nonFinite)}`),
    ", such as a NaN or infinity where it does not belong, or a missing one.",
  );
  const finite = accuracy.where !== "" && worstError(accuracy);
  return section("Errors measured", accuracy.nonFinite > 0 && unbounded, finite, plots(accuracy));
}
