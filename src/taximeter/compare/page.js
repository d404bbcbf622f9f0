// The page of a comparison: a sentence for each variant, cost against quality, the table and the cases that changed.

const SHIFTS_AT_ONCE = 10;
const MARGIN_TITLES = { pass: "Within the margin", fail: "Worse than the margin", error: "Undecided" };
const VARIANTS = DATA.variants;

/** Variants go by their numbers in the chart, since names are long and points may lie close together. */
const badge = (variant, ...more) =>
  h(`span.badge.${variant.frontier ? "on-frontier" : ""}`, String(VARIANTS.indexOf(variant) + 1), more);
const variantName = (variant) => h("span.variant", badge(variant), h("span", variant.name));

/** With no margin nothing was asked of the variants, so the page is never green. */
function comparisonBanner() {
  const { verdict, hasMargin, scope } = DATA;
  const title = hasMargin ? MARGIN_TITLES[verdict] : `${count(VARIANTS.length, "variant")} compared`;
  return banner({ title, tally: scope, tone: hasMargin || verdict !== "pass" ? verdict : "plain" });
}

function sentencesCard() {
  const sentence = (variant) =>
    h(
      "li.variant",
      badge(variant),
      h(
        "div",
        h("b", variant.name),
        " ",
        DATA.hasMargin && variant.sentence && tag(MARGIN_TITLES[variant.verdict].toLowerCase(), variant.verdict),
        variant.sentence ? h("p", `${capitalised(variant.sentence)}.`) : h("p.quiet", "The reference."),
      ),
    );
  return card("Against the reference", h("ol.sentences", VARIANTS.map(sentence)));
}

function tradeOffCard() {
  const points = VARIANTS.filter(({ cost, rate }) => cost !== null && rate !== null);
  const missing = VARIANTS.filter((variant) => !points.includes(variant)).map(({ name }) => name);
  const notes = [
    points.length && "Filled points are the frontier: nothing else is both cheaper and better.",
    points.some(({ reach }) => reach) && "A bar is the 95% interval of the difference from the reference.",
    missing.length && `Not drawn, since a cost or a pass rate is unknown: ${missing.join(", ")}.`,
  ];
  return card("Cost against quality", points.length && tradeOffChart(points), footnotes(notes));
}

function tradeOffChart(points) {
  const ends = ({ rate, reach }) => (reach ?? [0, 0]).map((offset) => rate + offset);
  const bottom = Math.max(0, Math.floor(Math.min(...points.flatMap(ends)) * 10 - 0.01) / 10);
  const top = Math.min(1, Math.ceil(Math.max(...points.flatMap(ends)) * 10 + 0.01) / 10);
  const topCost = axisTop(largest(points, ({ cost }) => cost));
  const height = (rate) => (Math.min(Math.max(rate, bottom), top) - bottom) / (top - bottom);
  const path = (classes, places) => {
    const corners = places.map(([cost, rate]) => `${across(cost, topCost)} ${up(height(rate), 1)}`);
    return places.length > 1 && svg("path", { class: `line ${classes}`, d: `M${corners.join("L")}` });
  };
  const frontier = points.filter((point) => point.frontier).sort((one, other) => one.cost - other.cost);
  const corner = ({ cost, rate }) => [cost, rate];
  const bar = (point) => ends(point).map((rate) => [point.cost, rate]);
  const overlay = points.map((point) =>
    badge(point, { title: point.name, "--across": point.cost / topCost, "--up": height(point.rate) }),
  );
  const costTick = (share) => h("span", roughDollars(share * topCost));
  return h(
    "figure.chart.trade-off",
    h("h3", "Pass rate"),
    plot(
      { label: "Pass rate against cost per trial", bottom, top, tick: percent, overlay },
      path("frontier", frontier.map(corner)),
      points.map((point) => point.reach && path("reach", bar(point))),
    ),
    h("div.ticks.sideways", [0, 0.5, 1].map(costTick)),
    h("h3", "Cost per trial"),
  );
}

/** Each cell carries its column's name, for a phone, where a row is a block and the headings are hidden. */
function variantsTable(columns, rows, { classes = "", atOnce = rows.length } = {}) {
  const names = columns.map(capitalised);
  const heading = (name) => h("th", { scope: "col" }, name);
  const cell = (content, index) => h("td", { "data-column": names[index + 1] }, content === "-" ? "–" : content);
  const row = ([first, ...rest]) => h("tr", h("th", { scope: "row" }, first), rest.map(cell));
  const body = inParts(rows, row, atOnce);
  return h(`table.variants.${classes}`, h("thead", h("tr", names.map(heading))), h("tbody", body));
}

function shiftsCard() {
  const named = (name) => variantName(VARIANTS.find((variant) => variant.name === name));
  const rows = DATA.shifts.map(([name, variant, passes]) => [name, named(variant), passes.replace("->", "→")]);
  return (
    rows.length &&
    card(
      "The cases that changed most",
      variantsTable(["case", "variant", "passes"], rows, { classes: "shifts", atOnce: SHIFTS_AT_ONCE }),
    )
  );
}

function variantsCard() {
  const rows = VARIANTS.map((variant) => [variantName(variant), ...variant.row.slice(1)]);
  const about = "The difference is in points of pass rate. Costs and times are the agent’s own, for one trial or pass.";
  return card(
    "Variants",
    variantsTable(DATA.columns, rows),
    footnotes([about, [h("code", "taximeter view RUN"), " opens a variant’s trials."]]),
  );
}

namePage(DATA.suite, "comparison");
fill(VIEW, [
  h(
    "div.stack",
    comparisonBanner(),
    notesNotice(DATA.notes),
    h("div.halves", sentencesCard(), tradeOffCard()),
    variantsCard(),
    shiftsCard(),
  ),
]);
