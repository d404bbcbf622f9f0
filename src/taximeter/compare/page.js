// The page of a comparison: a sentence for each variant, the table, and cost against quality.

const CHART = { height: 320, left: 52, right: 24, top: 24, bottom: 44 };

function tableOf(columns, rows) {
  const cells = (name, row) => h("tr", ...row.map((cell) => h(name, cell)));
  return h("div.sideways", h("table.variants", h("thead", cells("th", columns)), h("tbody", ...rows.map((row) => cells("td", row)))));
}

/** The points are numbered, since names are long and points may lie close together. */
function chartOf(points) {
  const width = Math.max(280, Math.min(860, VIEW.clientWidth - 72));
  const ends = points.flatMap(({ rate, reach }) => [rate + (reach?.[0] ?? 0), rate + (reach?.[1] ?? 0)]);
  const lowest = Math.max(0, Math.floor(Math.min(...ends) * 10 - 0.01) / 10);
  const highest = Math.min(1, Math.ceil(Math.max(...ends) * 10 + 0.01) / 10);
  const topCost = axisTop(Math.max(...points.map(({ cost }) => cost)) * 1e6 || 1) / 1e6;
  const x = (cost) => CHART.left + (cost / topCost) * (width - CHART.left - CHART.right);
  const share = (rate) => (Math.min(highest, Math.max(lowest, rate)) - lowest) / (highest - lowest);
  const y = (rate) => CHART.height - CHART.bottom - share(rate) * (CHART.height - CHART.top - CHART.bottom);
  const text = (at, words, anchor) => svg("text", { x: at[0], y: at[1], "text-anchor": anchor }, words);

  const grid = [0, 0.5, 1].flatMap((step) => {
    const rate = lowest + step * (highest - lowest);
    return [
      svg("line", { class: "grid", x1: x(0), x2: x(topCost), y1: y(rate), y2: y(rate) }),
      text([CHART.left - 14, y(rate) + 4], `${Math.round(rate * 100)}%`, "end"),
      text([x(step * topCost), CHART.height - 22], `$${Number((step * topCost).toPrecision(3))}`, step === 1 ? "end" : "middle"),
    ];
  });
  const frontier = points.filter((point) => point.frontier).sort((one, other) => one.cost - other.cost);
  const marks = points.map(({ number, name, cost, rate, reach, frontier }) =>
    svg(
      "g",
      { class: frontier ? "point on-frontier" : "point" },
      svg("title", {}, name),
      reach && svg("line", { x1: x(cost), x2: x(cost), y1: y(rate + reach[0]), y2: y(rate + reach[1]) }),
      svg("circle", { cx: x(cost), cy: y(rate), r: 10 }),
      text([x(cost), y(rate) + 4], String(number), "middle"),
    ),
  );
  return svg(
    "svg",
    { class: "trade-off", viewBox: `0 0 ${width} ${CHART.height}`, role: "img", "aria-label": "Pass rate against cost per trial" },
    ...grid,
    text([(x(0) + x(topCost)) / 2, CHART.height - 4], "cost per trial", "middle"),
    svg("polyline", { class: "frontier", points: frontier.map(({ cost, rate }) => `${x(cost)},${y(rate)}`).join(" ") }),
    ...marks,
  );
}

const numbered = DATA.variants.map((variant, index) => ({ ...variant, number: index + 1 }));
const plotted = numbered.filter(({ cost, rate }) => cost !== null && rate !== null);
const unplotted = numbered.filter((variant) => !plotted.includes(variant)).map(({ name }) => name);

namePage(DATA.suite, "comparison");
fill(VIEW, [
  h(
    "div.stack",
    card(
      `Compared with ${numbered[0].name}`,
      h("ul.findings", ...numbered.slice(1).map(({ name, sentence }) => h("li", h("strong", name), ` ${sentence}.`))),
      h("p.quiet", `${DATA.scope}.`),
      ...DATA.notes.map((note) => h("p.notice", note)),
    ),
    card("Variants", tableOf(DATA.columns, numbered.map(({ number, row }) => [`${number}. ${row[0]}`, ...row.slice(1)]))),
    card(
      "Cost against quality",
      plotted.length > 0 && chartOf(plotted),
      h("p.quiet", "Filled points are the frontier: nothing else is both cheaper and better. A bar is the 95% interval of the difference from point 1."),
      unplotted.length > 0 && h("p.notice", `Not drawn, since a cost or a pass rate is unknown: ${unplotted.join(", ")}.`),
    ),
    DATA.shifts.length > 0 && card("The cases that changed most", tableOf(["case", "variant", "passes"], DATA.shifts.slice(0, 50))),
  ),
]);
