// Plots of a cell's errors, as SVG.

const PLOT = { width: 396, height: 220, left: 50, right: 384, top: 28, bottom: 180 };
const HISTOGRAM_BINS = 14;
const NON_FINITE_Y = PLOT.top - 18;

const label = (x, y, anchor, ...text) => svg("text", { x, y, "text-anchor": anchor }, text);
const tooltip = (text) => svg("title", {}, text);
const wrongResults = (count) => counted(count, "wrong result");
const triangle = (cx, cy, kind, words) => svg("path", { class: kind, d: `M${cx} ${cy - 6} l5.5 10 h-11 z` }, words);
const powerOfTwo = (exponent) =>
  exponent ? ["2", svg("tspan", { dy: -4, "font-size": 8.5 }, String(exponent))] : ["1"];
const tickText = (value) =>
  value >= 1e12 ? value.toExponential(0).replace("+", "") : value.toLocaleString("en-US", { notation: "compact" });

// Linear up to 1 and logarithmic above, so that zero, half an ULP and 1e30 fit on one axis.
function verticalAxis(largest) {
  const stretch = (value) => (value <= 1 ? value : 1 + Math.log10(value));
  const decades = Math.max(0, Math.ceil(Math.log10(largest)));
  const step = Math.max(1, Math.ceil(decades / 5));
  const powers = Array.from({ length: Math.ceil(decades / step) + 1 }, (_, at) => 10 ** (at * step));
  const top = stretch(powers.at(-1));
  const y = (value) => PLOT.bottom - ((PLOT.bottom - PLOT.top) * Math.min(stretch(value), top)) / top;
  const ticks = [0, ...(decades < 3 ? [0.5] : []), ...powers.slice(top > 12 ? 1 : 0)];
  const draw = (values) =>
    values.flatMap((value) => [
      svg("line", { class: "rule", x1: PLOT.left, x2: PLOT.right, y1: y(value), y2: y(value) }),
      label(PLOT.left - 6, y(value) + 3.5, "end", tickText(value)),
    ]);
  return { y, ticks, draw };
}

function figure(title, axisTitle, key, shapes) {
  const attributes = { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": title };
  const below = label((PLOT.left + PLOT.right) / 2, PLOT.height - 6, "middle", axisTitle);
  const picture = svg("svg", attributes, shapes, below);
  return html("figure", {}, html("figcaption", {}, title), picture, html("p", { class: "quiet" }, key));
}

// A band in which no error was finite has neither an error nor a limit.
function bandsOf({ bands: [exponents = [], errors, limits], nonFiniteBands }) {
  const bands = new Map(exponents.map((exponent, at) => [exponent, { exponent, error: errors[at], limit: limits[at] }]));
  for (const [exponent, nonFinite] of nonFiniteBands) bands.set(exponent, { ...bands.get(exponent), exponent, nonFinite });
  return [...bands.values()].sort((a, b) => a.exponent - b.exponent);
}

const isMeasured = (band) => band?.error !== undefined;

function magnitudePlot(bands) {
  const measured = bands.filter(isMeasured);
  const largestError = Math.max(1, ...measured.map((band) => band.error));
  // A limit far above every error would flatten them all, so it runs along the top edge instead.
  const largestLimit = Math.min(Math.max(...measured.map((band) => band.limit)), largestError * 1e6);
  const axis = verticalAxis(Math.max(largestError, largestLimit));
  const width = (PLOT.right - PLOT.left) / bands.length;
  const x = (at) => PLOT.left + at * width;
  const step = (band, at) => `${isMeasured(bands[at - 1]) ? "L" : "M"}${x(at)} ${axis.y(band.limit)} H${x(at + 1)}`;
  const limit = bands.map((band, at) => (isMeasured(band) ? step(band, at) : "")).join(" ");
  const unbounded = bands.flatMap(({ exponent, nonFinite }, at) => {
    if (!nonFinite) return [];
    const words = tooltip(`From 2^${exponent}: no finite error in ${wrongResults(nonFinite)}`);
    return triangle(x(at + 0.5), NON_FINITE_Y, "beyond non-finite", words);
  });
  const unboundedRow = unbounded.length > 0 && [label(PLOT.left - 6, NON_FINITE_Y + 3.5, "end", "∞"), ...unbounded];
  const points = bands.map((band, at) => {
    if (!isMeasured(band)) return false;
    const cx = x(at + 0.5), cy = axis.y(band.error);
    const words = tooltip(`From 2^${band.exponent}: ${ulpText(band.error)} ULP, limit ${ulpText(band.limit)}`);
    return band.error > band.limit
      ? triangle(cx, cy, "beyond", words)
      : svg("circle", { class: "within", cx, cy, r: 3.5 }, words);
  });
  const every = Math.ceil(bands.length / 9);
  const ticks = bands.map(
    (band, at) => at % every === 0 && label(x(at + 0.5), PLOT.bottom + 18, "middle", ...powerOfTwo(band.exponent)),
  );
  return figure(
    "Worst error in ULP, by magnitude",
    "magnitude of the first input (of the result, if not elementwise)",
    `● within the limit, ▲ past it${unboundedRow ? ", at ∞ with no finite error" : ""}. Dashed: the limit for that input.`,
    [axis.draw(axis.ticks), svg("path", { class: "limit", d: limit }), points, unboundedRow, ticks],
  );
}

function binName(bin) {
  if (bin === 0) return "exact";
  return bin === HISTOGRAM_BINS - 1 ? `>${2 ** (bin - 2)}` : `≤${2 ** (bin - 1)}`;
}

const binWords = (bin) => (bin ? `${binName(bin)} ULP` : "correctly rounded");
const binOf = (ulps) => Math.max(0, Math.min(HISTOGRAM_BINS - 1, Math.ceil(Math.log2(ulps)) + 1));

function histogramPlot({ histogram, nonFinite }, bands) {
  const limits = bands.map((band) => band.limit);
  const [lowest, highest] = [Math.min(...limits), Math.max(...limits)];
  const limitBin = limits.length ? binOf(highest) : 0;
  const exceeded = bands.some((band) => band.error > band.limit);
  const bins = Math.min(HISTOGRAM_BINS, Math.max(histogram.length, limitBin + 2, 5));
  const axis = verticalAxis(Math.max(10, nonFinite, ...histogram));
  // Results with no finite error get a bar of their own, half a bin past the last.
  const width = (PLOT.right - PLOT.left) / (nonFinite ? bins + 1.5 : bins);
  const x = (bin) => PLOT.left + bin * width;
  const box = (bin, count) => ({ x: x(bin) + 2, width: width - 4, y: axis.y(count), height: PLOT.bottom - axis.y(count) });
  const unbounded = nonFinite > 0 && [
    svg("rect", { class: "beyond non-finite", ...box(bins + 0.5, nonFinite) }, tooltip(`not finite: ${countText(nonFinite)}`)),
    label(x(bins + 1), PLOT.bottom + 18, "middle", "∞"),
  ];
  const bars = histogram.map((count, bin) => {
    const holdsLimit = bin === limitBin && highest < 2 ** (bin - 1);
    const kind = !exceeded ? "within" : bin > limitBin ? "beyond" : holdsLimit && bin ? "either" : "within";
    return svg("rect", { class: kind, ...box(bin, count) }, tooltip(`${binWords(bin)}: ${countText(count)}`));
  });
  const ticks = Array.from({ length: bins }, (_, bin) =>
    (bins < 10 || (bin % 2 ? bin > 1 : bin === 0)) && label(x(bin + 0.5), PLOT.bottom + 18, "middle", binName(bin)),
  );
  const edge = x(Math.max(1, Math.min(bins, Math.log2(highest) + 2)));
  const words = `limit ${lowest < highest ? "up to " : ""}${ulpText(highest)}`;
  const limit = limits.length > 0 && [
    svg("path", { class: "limit", d: `M${edge} ${PLOT.top - 4} V${PLOT.bottom}` }),
    label(edge, PLOT.top - 8, edge > PLOT.right - 50 ? "end" : "middle", words),
  ];
  return figure("Results, by error", "error in ULP", "Counts, on a log scale. “exact” is correctly rounded.", [
    axis.draw(axis.ticks.filter(Number.isInteger)), bars, unbounded, ticks, limit,
  ]);
}

function numberTable(headings, rows) {
  const line = (tag, texts) => html("tr", {}, texts.map((text) => html(tag, {}, text)));
  return html("table", { class: "numbers" }, line("th", headings), rows.map((row) => line("td", row)));
}

function plots(accuracy) {
  const bands = bandsOf(accuracy);
  const headings = ["Magnitude from", "Worst error in ULP", "Limit"];
  const byMagnitude = bands.map((band) => [
    `2^${band.exponent}`,
    ...[band.error, band.limit].map((ulps) => (isMeasured(band) ? ulpText(ulps) : "–")),
  ]);
  const byError = accuracy.histogram.map((count, bin) => [binWords(bin), countText(count)]);
  if (accuracy.nonFinite) {
    headings.push("Wrong, with no finite error");
    bands.forEach((band, at) => byMagnitude[at].push(countText(band.nonFinite ?? 0)));
    byError.push(["not finite", countText(accuracy.nonFinite)]);
  }
  const histogram = histogramPlot(accuracy, bands.filter(isMeasured));
  return [
    html("div", { class: "plots" }, bands.length > 0 && magnitudePlot(bands), histogram),
    html(
      "details",
      {},
      html("summary", {}, "The plots as tables"),
      numberTable(headings, byMagnitude),
      numberTable(["Error", "Results"], byError),
    ),
  ];
}
