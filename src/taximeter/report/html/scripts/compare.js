// Two trials of a case side by side, step against step.

const EVENT_VERBS = { prompt: "says", reply: "replies", tools: "calls", answer: "answers", result: "returns", failure: "fails" };
const SHARED_EVENTS_SHOWN = 4;
const CONTEXT_CHARACTERS = 300;

function comparison(item, trial, versus) {
  const trials = [trial, versus];
  const [ours, theirs] = trials.map(eventsOf);
  const parting = firstDifference(ours, theirs);
  const row = (index) => {
    const pair = [ours[index], theirs[index]];
    const cells = pair.map((event, side) => eventCell(event, trials[side], index === parting ? pair[1 - side] : null));
    if (index !== parting) return h(`div.versus.${parting < 0 || index < parting ? "shared" : ""}`, { tabindex: -1, "data-stop": "" }, cells);
    const title = h("h2", `First difference: ${describeDifference(...pair)}`);
    return h("div.versus.parting", { tabindex: -1, "data-stop": "" }, title, cells);
  };
  const positions = [...Array(Math.max(ours.length, theirs.length)).keys()];
  const folded = parting > 2 * SHARED_EVENTS_SHOWN ? parting - SHARED_EVENTS_SHOWN : 0;
  const wordless = trial.calls.length > 0 && callsOf(trial).every((call) => call.wordless);
  const setup = setupDifferences(ours, theirs, parting);
  return h(
    "section.comparison",
    { "aria-label": "Comparison" },
    parting < 0 && !wordless && h("p.notice", "These trials took the same steps and got the same results."),
    wordless && h("p.notice", "No text was kept, so only the agents and the names of their tools are compared."),
    setup.length && h("p.notice", `Sent differently: ${setup.join(", ")}.`),
    h("div.versus.sides", sideHeading(item, trial, (chosen) => [chosen, versus]), sideHeading(item, versus, (chosen) => [trial, chosen])),
    folded && fold(`${count(folded, "earlier step")}, the same in both`, () => positions.slice(0, folded).map(row)),
    positions.slice(folded).map(row),
  );
}

function sideHeading(item, trial, pairWith) {
  const onchange = (event) => {
    const [left, right] = pairWith(item.trials[event.target.selectedIndex]);
    location.hash = trialLink(item, left, { vs: right.number });
  };
  const option = (choice) => h("option", { selected: choice === trial ? "" : null }, `Trial ${choice.number}: ${choice.verdict}`);
  return h(
    "div",
    verdictPill(trial.verdict),
    h("select", { "aria-label": "Trial to compare", onchange }, item.trials.map(option)),
    h("span.quiet", dotted(trial.cost, trial.seconds && duration(trial.seconds))),
  );
}

/** With `against`, the words that differ from that event's are marked. */
function eventCell(event, trial, against) {
  if (!event) return h("div.event.absent");
  const { kind, actor, text, call } = event;
  const isModel = kind === "tools" || kind === "answer";
  const selector = ["tools", "result", "failure"].includes(kind) ? "pre.code" : "div.prose";
  const words = against ? markedText(text, against.text, selector) : textBlock(text, selector);
  return h(
    `div.event.${trial.verdict}`,
    { "--depth": call?.depth ?? 0 },
    h(
      "p.who",
      h("span.side.tag", `trial ${trial.number}`),
      isModel ? agentName(actor) : h("b", actor),
      h("span.quiet", EVENT_VERBS[kind]),
      isModel && h("span.meter.quiet", call.price),
    ),
    text ? words : h("p.quiet", "No text"),
    event.complaints.map((complaint) => complaintView(complaint, trial.verdict)),
  );
}

function markedText(text, other, selector) {
  const [head, middle, tail] = splitAtDifference(text, other);
  return h(
    selector,
    head.length > CONTEXT_CHARACTERS ? `…${head.slice(-CONTEXT_CHARACTERS)}` : head,
    middle && textBlock(middle, "mark"),
    tail.length > CONTEXT_CHARACTERS ? `${tail.slice(0, CONTEXT_CHARACTERS)}…` : tail,
  );
}
