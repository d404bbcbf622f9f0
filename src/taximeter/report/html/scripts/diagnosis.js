// "What changed": the gate's account of a failure, and the trial that it is about.

const NAMED_TRIAL = /^(?:first difference in )?trial (\d+)\b/;

/** A case may fail in several ways, and its diagnosis follows the commonest. */
function diagnosedTrial(item) {
  const number = item.diagnosis.map((text) => NAMED_TRIAL.exec(text)?.[1]).find(Boolean);
  return item.trials.find((trial) => String(trial.number) === number);
}

/** On a trial's page it is open only if it describes that trial. Otherwise it leads to the one that it describes. */
function diagnosisView(item, { shown, open } = {}) {
  if (!item.diagnosis.length) return null;
  const described = diagnosedTrial(item);
  const isOfAnother = described && described !== shown;
  const link = isOfAnother && h("a", { href: trialLink(item, described) }, `trial ${described.number}`);
  // Runs that were stored by earlier releases do not say which trial it was.
  const isUnnamed = !described && item.failures > 1 && item.diagnosis.some((text) => /^first difference/.test(text));
  const caveat = isUnnamed && h("p.quiet", "This follows the commonest way of failing, which may not be this trial’s.");
  const summary = ["What changed", shown && link && h("span.quiet", "in ", link, ", not in this one")];
  const entries = () => [
    h("ul.diagnosis", item.diagnosis.map(diagnosisEntry)),
    shown ? caveat : link && h("p.quiet", "Open ", link),
  ];
  const view = fold(summary, entries, "changes.searched");
  return open && !isOfAnother ? unfold(view) : view;
}

function diagnosisEntry(text) {
  const [first, ...rest] = text.split("\n");
  return h("li", first, rest.length && h("pre.code.diff", rest.map(diagnosisLine)));
}

/** A line of a diff, or a step of one side, whose result is quoted and so has JSON's own quotes escaped. */
function diagnosisLine(line) {
  const [, side, step] = /^\s*(passing|failing): (.*)/s.exec(line) ?? [];
  if (!side) return h(`span.${{ "+": "added", "-": "removed" }[line.trimStart()[0]] ?? ""}`, line);
  const readable = step.replace(/-> "([{[].*)"/s, (_, json) => `-> ${unescaped(json.replace(/\\(["\\])/g, "$1"))}`);
  return h("span", h(`b.${side === "passing" ? "added" : "removed"}`, `${side}: `), readable);
}
