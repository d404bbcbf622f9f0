// Two trials of a case side by side, step against step.

const EVENT_VERBS = {
  prompt: "says",
  reply: "replies",
  tools: "calls",
  answer: "answers",
  result: "returns",
  failure: "fails",
};
const SHARED_EVENTS_SHOWN = 2;
const FEWEST_FOLDED = 5;
const CONTEXT_CHARACTERS = 300;
const BRIEF_CHARACTERS = 320;
const SHORT_TEXT = 40;

function comparison(item, trial, versus) {
  const trials = [trial, versus];
  const pairs = aligned(eventsOf(trial), eventsOf(versus));
  const parting = pairs.findIndex(differs);
  // Models reword themselves on every trial, so the first difference in what was done is pointed out too.
  const landmarks = new Map([
    [pairs.find(differsInDeed), "First difference beyond wording"],
    [pairs[parting], "First difference"],
  ]);
  const row = (pair) => comparisonRow(pair, trials, landmarks.get(pair));
  const setup = setupDifferences(parting < 0 ? pairs : pairs.slice(0, parting + 1));
  const wordless =
    trial.calls.length > 0 && callsOf(trial).every((call) => !call.text && (!call.sent || hasTextGap(call)));
  return h(
    "section.comparison",
    { "aria-label": "Comparison" },
    parting < 0 && !wordless && h("p.notice", "These trials took the same steps and got the same results."),
    wordless && h("p.notice", "No text was kept, so only the agents and the names of their tools are compared."),
    setup.length && h("p.notice", `Sent differently: ${setup.join(", ")}.`),
    h(
      "div.versus.sides",
      sideHeading(item, trial, (chosen) => [chosen, versus]),
      sideHeading(item, versus, (chosen) => [trial, chosen]),
    ),
    stretches(pairs).map((stretch) =>
      stretch.isDull && stretch.pairs.length >= FEWEST_FOLDED
        ? fold(`${count(stretch.pairs.length, "step")}, the same in both`, () => stretch.pairs.map(row), "same")
        : stretch.pairs.map(row),
    ),
  );
}

/** Runs of pairs. A dull one has no difference or complaint, in it or close by. */
function stretches(pairs) {
  const matters = (pair) => differs(pair) || pair.some((event) => event.complaints.length);
  const runs = [];
  pairs.forEach((pair, index) => {
    const near = pairs.slice(Math.max(index - SHARED_EVENTS_SHOWN, 0), index + SHARED_EVENTS_SHOWN + 1);
    const isDull = !near.some(matters);
    if (runs.at(-1)?.isDull !== isDull) runs.push({ isDull, pairs: [] });
    runs.at(-1).pairs.push(pair);
  });
  return runs;
}

/** The difference in what was done, if there is one, and else the first in wording. */
function goToDifference() {
  const row = [...VIEW.querySelectorAll(".parting")].at(-1);
  if (row) moveTo(row, Math.min(row.offsetHeight / innerHeight, 0.6));
}

function comparisonRow(pair, trials, landmark) {
  const reworded = differs(pair) && pair[0]?.shape === pair[1]?.shape;
  // A long result on one side alone would push the other trial's next step off the screen.
  const isBrief = !differs(pair) || (!pair.every(Boolean) && isToolText(pair.find(Boolean)));
  return h(
    `div.versus.${landmark ? "parting" : differs(pair) ? "" : "shared"}`,
    { tabindex: -1, "data-stop": "", "data-call": pair[0]?.call && pair[0].call.index + 1 },
    landmark && h("h2", `${landmark}: ${describeDifference(pair, trials)}`),
    pair.map((event, side) => eventCell(event, trials[side], { against: reworded && pair[1 - side], isBrief })),
  );
}

function sideHeading(item, trial, pairWith) {
  const onchange = (event) => {
    const [left, right] = pairWith(item.trials[event.target.selectedIndex]);
    location.hash = trialLink(item, left, { vs: right.number });
  };
  const option = (choice) => h("option", { selected: choice === trial ? "" : null }, trialName(choice));
  return h(
    "div",
    outcomePill(trial.verdict),
    h("select", { "aria-label": "Trial to compare", onchange }, item.trials.map(option)),
    h("span.quiet", dotted(trial.cost, trial.seconds && duration(trial.seconds))),
  );
}

const isToolText = ({ kind }) => ["tools", "result", "failure"].includes(kind);

/** With `against`, the words that differ from that event's are marked. */
function eventCell(event, trial, { against, isBrief }) {
  if (!event) return h("div.event.absent");
  const { kind, actor, text, call } = event;
  const isModel = kind === "tools" || kind === "answer";
  const selector = isToolText(event) ? "pre.code" : "div.prose";
  const inFull = () => (kind === "answer" || kind === "reply" ? replyBlock(text) : textBlock(text, selector));
  const words = isBrief
    ? textBlock(text, selector, BRIEF_CHARACTERS)
    : (against && markedText(text, against.text, selector)) || inFull();
  return h(
    `div.event.${trial.verdict ?? "plain"}`,
    { "--depth": call?.depth ?? 0 },
    h(
      "p.who",
      h("span.side.tag", `trial ${trial.number}`),
      isModel ? agentName(actor) : h("b", actor),
      h("span.quiet", EVENT_VERBS[kind]),
      isModel && h("span.meter.quiet", shownPrice(call, trial)),
    ),
    text ? words : h("p.quiet", call ? noText(call) : "No text"),
    event.complaints.map(complaintView),
  );
}

/** Null where the two have so little in common that marks would not help. */
function markedText(text, other, selector) {
  const [head, middle, tail] = splitAtDifference(text, other);
  const [common, lengths] = [head.length + tail.length, [text.length, other.length]];
  const hasLittleInCommon = common < Math.min(...lengths) / 4 && Math.max(...lengths) > SHORT_TEXT;
  if (hasLittleInCommon) return null;
  return h(
    selector,
    head.length > CONTEXT_CHARACTERS ? `…${head.slice(-CONTEXT_CHARACTERS)}` : head,
    middle && textBlock(middle, "mark"),
    tail.length > CONTEXT_CHARACTERS ? `${tail.slice(0, CONTEXT_CHARACTERS)}…` : tail,
  );
}
