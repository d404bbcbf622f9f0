// The list of cases, with its search and filters.

const CASES_AT_ONCE = 200;
const MARKS_IN_A_ROW = 30;
const VERDICT_FILTERS = {
  All: () => true,
  Failed: (item) => item.verdict === "fail",
  Errors: (item) => item.verdict === "error" || item.errors > 0,
  Flaky: (item) => item.flaky,
  "Below baseline": (item) => item.change < 0,
  Passed: (item) => item.outcome === "pass",
};
const AUDIT_FILTERS = {
  All: () => true,
  Unnoticed: (item) => item.outcome === "unnoticed",
  Undecided: (item) => item.outcome === "undecided",
  Noticed: (item) => item.outcome === "noticed",
};
const CASE_FILTERS = IS_AUDIT ? AUDIT_FILTERS : VERDICT_FILTERS;
const caseQuery = { words: [], filter: "All", tag: "" };

function matchingCases() {
  const { words, filter, tag: wanted } = caseQuery;
  const kept = CASES.filter((item) => CASE_FILTERS[filter](item) && (!wanted || item.tags.includes(wanted)));
  return kept.filter((item) => words.every((word) => searchableText(item).includes(word)));
}

function searchableText(item) {
  if (item.searchable !== undefined) return item.searchable;
  const inCall = (call) => [call.text, call.error, (call.tools ?? []).map((t) => [t.name, t.arguments, t.result])];
  const inTrial = (trial) => [trial.turns.map((turn) => [turn.prompt, turn.reply]), trial.calls.map(inCall)];
  const said = [...new Set(item.trials.map(inTrial).flat(Infinity))].map(pooled);
  const complaints = item.trials.flatMap((trial) => trial.complaints.map(({ text }) => text));
  item.searchable = [item.name, item.explanation, item.tags, item.diagnosis, complaints, said]
    .flat()
    .join("\n")
    .toLowerCase();
  return item.searchable;
}

function casesCard() {
  const list = h(`ol.cases.of-${RUN.kind}`);
  const status = h("span.quiet", { role: "status" });
  const more = h("button.more", { type: "button", onclick: () => showMore() });
  let matching = [];
  const showMore = () => {
    list.append(...matching.slice(list.children.length, list.children.length + CASES_AT_ONCE).map(caseRow));
    more.hidden = list.children.length === matching.length;
    more.textContent = `Show more (${whole(matching.length - list.children.length)} left)`;
  };
  const refresh = () => {
    matching = matchingCases();
    const all = matching.length === CASES.length;
    status.textContent = all ? "" : `${whole(matching.length)} of ${count(CASES.length, "case")}`;
    list.replaceChildren();
    showMore();
  };
  refresh();
  return h("section.card.flush", h("div.toolbar", h("h2", "Cases"), status, caseControls(refresh)), list, more);
}

function caseControls(refresh) {
  const setter = (field, read) => (event) => {
    caseQuery[field] = read(event.target.value);
    refresh();
  };
  const filters = Object.entries(CASE_FILTERS).map(([name, keeps]) => {
    const found = CASES.filter(keeps).length;
    const radio = { type: "radio", name: "filter", value: name, checked: name === "All" ? "" : null };
    return found && h("label", h("input", radio), name, " ", h("span.quiet", whole(found)));
  });
  const tags = [...new Set(CASES.flatMap((item) => item.tags))].sort();
  const options = [h("option", { value: "" }, "Any tag"), tags.map((name) => h("option", { value: name }, name))];
  const oninput = setter("words", (typed) => typed.toLowerCase().split(/\s+/).filter(Boolean));
  return [
    h("div.filters", { role: "radiogroup", "aria-label": "Show", onchange: setter("filter", String) }, filters),
    tags.length && h("select", { "aria-label": "Tag", onchange: setter("tag", String) }, options),
    h("input", { id: "search", type: "search", placeholder: "Search names and text", "aria-label": "Search", oninput }),
  ];
}

function caseRow(item) {
  const trial = tellingTrial(item);
  const complaint = trial?.complaints[0]?.text;
  return h(
    "li.case",
    outcomePill(item.outcome),
    h(
      "div.what",
      h("a.name", { href: trialLink(item, trial), "data-stop": "" }, item.name),
      caseTags(item),
      item.explanation && h("p", item.explanation),
      complaint && h("p.quiet.clipped", oneLine(complaint, 300)),
      item.diagnosis.length && fold("What changed", () => diagnosis(item)),
    ),
    !IS_AUDIT && [trialMarks(item, { most: MARKS_IN_A_ROW }), passRate(item)],
    h("div.cost", item.trials.length && item.cost, costChange(item)),
  );
}

function caseTags(item) {
  return [
    item.knownFailing && tag("known failing"),
    item.flaky && tag("flaky", "error"),
    item.tags.map((name) => tag(name)),
  ];
}

function trialMarks(item, { most = Infinity, current }) {
  const mark = (trial) => {
    const label = `Trial ${trial.number}: ${trial.verdict}`;
    const tone = IS_AUDIT ? OUTCOME_TONES[item.outcome] : trial.verdict;
    const link = { href: trialLink(item, trial), title: label, "aria-label": label };
    return h(
      `a.mark.${tone}`,
      link,
      trial === current && { "aria-current": "page" },
      VERDICTS[tone]?.sign ?? "–",
    );
  };
  const hidden = item.trials.length - most;
  return h("div.marks", item.trials.slice(0, most).map(mark), hidden > 0 && h("small", `+${whole(hidden)}`));
}

function passRate({ interval, passes, failures, rate, before, change }) {
  if (!interval) return h("div.rate", h("small", before && `baseline ${before.passes}/${before.trials}`));
  const decided = passes + failures;
  const range = `95% interval ${percent(interval[0])} to ${percent(interval[1])}`;
  const tone = change < 0 ? "worse" : change > 0 ? "better" : "";
  const band = { "--from": interval[0], "--to": interval[1], "--at": rate, title: range, "aria-hidden": "true" };
  return h(
    "div.rate",
    h("span", `${passes}/${decided}`),
    decided > 1 && h("span.interval", band, before && h("i", { "--at": before.passes / before.trials })),
    decided > 1 && h("small", { title: range }, `${percent(interval[0])}–${percent(interval[1])}`),
    before &&
      h(`small.baseline.${tone}`, { worse: "▼ ", better: "▲ " }[tone], `baseline ${before.passes}/${before.trials}`),
  );
}

function costChange({ before }) {
  const change = Math.round((before?.costChange ?? 0) * 100);
  if (!change) return null;
  const title = `${before.cost} a trial in the baseline`;
  return h("small", { title }, `${change > 0 ? "+" : "−"}${whole(Math.abs(change))}% a trial`);
}

function diagnosis(item) {
  const diffLine = (text) => h(`span.${{ "+": "added", "-": "removed" }[text.trimStart()[0]] ?? ""}`, `${text}\n`);
  const entry = (text) => {
    const [first, ...rest] = text.split("\n");
    return h("li", first, rest.length && h("pre.code.diff", rest.map(diffLine)));
  };
  return h("ul.diagnosis", item.diagnosis.map(entry));
}
