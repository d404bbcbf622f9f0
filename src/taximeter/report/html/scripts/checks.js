// What each check made of a trial, and how often each one failed in the run.

const CHECKS_AT_ONCE = 6;
const REASON_LENGTH = 400;
const QUOTED_LETTERS = 30;
const CHECK_WORDS = { pass: "passed", fail: "failed", error: "no verdict" };

const missesCheck = (trial, name) => trial.checks.some((check) => check.name === name && check.verdict !== "pass");

/** For each check, the trials that it passed, failed and could not decide. A trial counts once, by its worst turn. */
function checkTallies() {
  const tallies = new Map();
  for (const trial of TRIALS) {
    for (const name of new Set(trial.checks.map((check) => check.name))) {
      const has = (verdict) => trial.checks.some((check) => check.name === name && check.verdict === verdict);
      if (!tallies.has(name)) tallies.set(name, { name, pass: 0, fail: 0, error: 0 });
      tallies.get(name)[["fail", "error", "pass"].find(has)] += 1;
    }
  }
  return [...tallies.values()].sort((one, other) => other.fail - one.fail || other.error - one.error);
}

function failuresCard() {
  const tallies = IS_AUDIT ? [] : checkTallies();
  const missed = tallies.filter(({ fail, error }) => fail || error);
  const crashes = TRIALS.filter(hasCrashed).length;
  if (!missed.length) return null;
  const rest = missed.slice(CHECKS_AT_ONCE);
  const passing = tallies.length - missed.length;
  return card(
    ["Failures by check", h("span.quiet", "in trials")],
    h("ul.tallies", missed.slice(0, CHECKS_AT_ONCE).map(tallyRow)),
    rest.length && fold(count(rest.length, "more check"), () => h("ul.tallies", rest.map(tallyRow))),
    footnotes([
      passing && `${count(passing, "other check")} passed every time.`,
      crashes && `In ${count(crashes, "trial")} the agent broke down, which is no check’s failure.`,
    ]),
  );
}

function tallyRow({ name, pass, fail, error }) {
  const all = pass + fail + error;
  const choose = () => {
    setQuery({ check: caseQuery.check === name ? "" : name });
    if (caseQuery.check) moveTo(VIEW.querySelector(".case .name") ?? VIEW.querySelector(".toolbar"));
  };
  const row = button(
    "",
    choose,
    { title: `${pooled(name)}\nShow the cases that did not pass it` },
    h("span.clipped", pooled(name)),
    h("span.count", dotted(fail && `${whole(fail)} of ${whole(all)} failed`, error && `${whole(error)} no verdict`)),
    h("span.split", { "--failed": fail / all, "--undecided": (fail + error) / all }),
  );
  return h(
    "li",
    watching("cases", row, () => row.setAttribute("aria-pressed", caseQuery.check === name)),
  );
}

/** Each check's result, then the complaints that came from no check, with a way to the call that each concerns. */
function checksCard(trial) {
  const unclaimed = new Set(trial.complaints);
  const rows = trial.checks.map(({ name, turn, verdict, reason }) => {
    const isIts = (complaint) => pooled(complaint.text).endsWith(pooled(reason));
    const complaint = verdict !== "pass" && reason && [...unclaimed].find(isIts);
    unclaimed.delete(complaint);
    const heading = [h("b", pooled(name)), turn && trial.turns.length > 1 && tag(`turn ${turn}`)];
    return checkRow(trial, verdict, heading, pooled(reason), complaint?.call);
  });
  // In one short exchange a complaint is in view at its step, and needs no index.
  const isLong = trial.calls.length > 2 || trial.turns.length > 1;
  const tone = trial.verdict === "fail" ? "fail" : "error";
  const others =
    rows.length || isLong
      ? [...unclaimed].map(({ text, call }) => checkRow(trial, tone, null, pooled(text), call))
      : [];
  if (!rows.length && !others.length) return null;
  const having = (verdict) => trial.checks.filter((check) => check.verdict === verdict).length;
  const tally = ["fail", "error", "pass"].map((each) => having(each) && `${having(each)} ${CHECK_WORDS[each]}`);
  return card([rows.length ? "Checks" : "Complaints", h("span.quiet", dotted(...tally))], h("ul.checks", others, rows));
}

/** A check leaves out the middle of a long quotation. This is the call that has it whole. */
function quotedSource(reason, trial) {
  // Quoting changes escapes and punctuation, so only letters and digits are compared.
  const letters = (text) => unescaped(text).replace(/\\+[nrt]|[^\p{L}\p{N}]/gu, "");
  const cuts = [...reason.matchAll(/ \.\.\. /g)].map(({ index }) => [
    letters(reason.slice(0, index)).slice(-QUOTED_LETTERS),
    letters(reason.slice(index)).slice(0, QUOTED_LETTERS),
  ]);
  const holds = (text) => {
    const all = letters(text ?? "");
    return cuts.some(([head, tail]) => head && tail && all.includes(head) && all.includes(tail));
  };
  const textsOf = (call) => [call.text, ...call.tools.flatMap((tool) => [tool.arguments, tool.result])];
  return cuts.length ? callsOf(trial).findLast((call) => textsOf(call).some(holds)) : undefined;
}

function sourceButton({ index }) {
  const open = () => {
    callElement(index + 1)
      .querySelectorAll(":scope > .searched, :scope > .tool > .searched")
      .forEach(unfold);
    goToCall(index + 1);
  };
  return button("link", open, `Read it whole in call ${index + 1}`);
}

function checkRow(trial, verdict, heading, reason, call) {
  const source = quotedSource(reason, trial);
  return h(
    `li.${verdict}`,
    h("span.sign", { role: "img", "aria-label": CHECK_WORDS[verdict] }, VERDICTS[verdict].sign),
    h(
      "div",
      heading,
      reason && textBlock(reason, "span.reason", REASON_LENGTH),
      Number.isInteger(call) && call !== source?.index && button("link", () => goToCall(call + 1), `Call ${call + 1}`),
      source && sourceButton(source),
    ),
  );
}
