// What fills the context, call by call: the system prompt, tool definitions, the history and each tool's results.

const CONTENT_NAMES = {
  tools: "tool definitions",
  system: "system prompt",
  user: "user’s words",
  assistant: "agent’s history",
  reasoning: "reasoning",
  output: "output",
  fees: "fees",
  unknown: "unknown",
};
const RESULT_COLOURS = 4;
const OTHER_RESULTS = "other results";

const isResult = (row) => row.startsWith("result:");
// The run's costliest tools have a colour each, which is the same in the bill and in every trial.
const COLOURED_RESULTS = DATA.spending.content
  .map(({ name }) => name)
  .filter(isResult)
  .slice(0, RESULT_COLOURS);

const contentName = (row) => (isResult(row) ? `${row.slice("result:".length)} results` : (CONTENT_NAMES[row] ?? row));

function contentClass(row) {
  if (COLOURED_RESULTS.includes(row)) return `content-${COLOURED_RESULTS.indexOf(row)}`;
  return Object.hasOwn(CONTENT_NAMES, row) ? `content-${row}` : "content-other";
}

/** A call's input tokens by series. The results of tools that have no colour of their own are one series. */
function contentOf(call) {
  const tokens = new Map();
  for (const [name, number] of call.context) {
    const row = contentClass(pooled(name)) === "content-other" ? OTHER_RESULTS : pooled(name);
    tokens.set(row, (tokens.get(row) ?? 0) + number);
  }
  return tokens;
}

/** The series that these calls have, from the bottom of the stack up. None if nothing could be split. */
function contentSeries(points) {
  const present = new Set(points.flatMap(({ call }) => [...contentOf(call).keys()]));
  const known = Object.keys(CONTENT_NAMES).filter((row) => row !== "unknown");
  const series = [...known, ...COLOURED_RESULTS, OTHER_RESULTS].filter((row) => present.has(row));
  return series.length && present.has("unknown") ? [...series, "unknown"] : series;
}

function contentPlot(points, series) {
  if (!series.length) return null;
  const top = axisTop(largest(points, (point) => point.input));
  const contents = points.map(({ call }) => contentOf(call));
  const heights = points.map(() => 0);
  const layer = (row) =>
    bars(contents, top, `fresh ${contentClass(row)}`, (tokens, at) => [
      heights[at],
      (heights[at] += tokens.get(row) ?? 0),
    ]);
  return [
    h("h3", "What fills the context"),
    plot({ label: "Input tokens of each call, by content", top, tick: SHORT.format }, series.map(layer)),
    legend(series.map((row) => [contentClass(row), contentName(row)])),
  ];
}

function describeContent(call, series) {
  const parts = [...call.context].sort((one, other) => other[1] - one[1]).slice(0, 3);
  const words = parts.map(([name, tokens]) => `${contentName(pooled(name))} ${whole(tokens)}`);
  return series.length && h("span.clipped", { title: dotted(...words) }, dotted(...words) || "\u00a0");
}
