// What is shown is in the address: #case=NAME&trial=2, with &vs=1 to compare, &call=3 to point at a call, and
// &q=WORDS to mark what a search found.

const OTHER_CALLS_LINK = "#other-calls";

function trialLink(item, trial, more = {}) {
  const place = IS_SESSION ? {} : { case: item.key, ...(trial && { trial: trial.number }) };
  return `#${new URLSearchParams({ ...place, ...more })}`;
}

/** The trial that says most about a case: the one that its diagnosis describes, one that failed, or an error. */
function tellingTrial(item, trials = item.trials) {
  const withVerdict = (verdict) => trials.find((trial) => trial.verdict === verdict);
  const diagnosed = diagnosedTrial(item);
  return trials.includes(diagnosed) ? diagnosed : (withVerdict("fail") ?? withVerdict("error") ?? trials[0]);
}

const addressQuery = () => new URLSearchParams(location.hash.slice(1));

/** `missing` is a sentence about whatever the address names that this run does not have. */
function currentRoute() {
  const query = addressQuery();
  const otherCalls = query.has("other-calls");
  const named = CASES.find(({ key }) => key === query.get("case"));
  const item = IS_SESSION ? CASES[0] : named;
  const numbered = (name) => item?.trials.find((trial) => String(trial.number) === query.get(name));
  const trial = query.has("trial") ? numbered("trial") : item && tellingTrial(item);
  const calls = (otherCalls ? DATA.otherCalls : trial)?.calls ?? [];
  const call = /^\d+$/.test(query.get("call")) && calls[query.get("call") - 1] ? Number(query.get("call")) : null;
  const lacks = (name, found, owner, what) =>
    query.has(name) && !found && `This ${owner} has no ${what} “${query.get(name)}”.`;
  const owner = item && !IS_SESSION ? "case" : "run";
  const missing =
    lacks("case", named, "run", "case named") ||
    lacks("trial", trial, owner, "trial") ||
    lacks("vs", numbered("vs"), owner, "trial") ||
    lacks("call", call, owner === "case" ? "trial" : "page", "call");
  const words = item ? wordsOf(query.get("q") ?? "") : [];
  return { otherCalls, item, trial, versus: trial && numbered("vs"), call, words, missing };
}

/** Names a call in the address, or none, without adding to the browser's history. */
function setAddressCall(number) {
  const query = addressQuery();
  if (query.get("call") === (number ?? null)) return;
  if (number) query.set("call", number);
  else query.delete("call");
  history.replaceState(history.state, "", `#${query}`);
}

/** The trial to set beside this one: a passing trial for one that did not pass, and the reverse. */
function counterpart(item, trial) {
  const others = item.trials.filter((other) => other !== trial);
  return others.find((other) => other.verdict === (trial.verdict === "pass" ? "fail" : "pass")) ?? others[0];
}
