// What is shown is in the address: #case=NAME&trial=2, with &vs=1 to compare and &call=3 to point at a call.

const OTHER_CALLS_LINK = "#other-calls";

function trialLink(item, trial, more = {}) {
  const place = IS_SESSION ? {} : { case: item.key, ...(trial && { trial: trial.number }) };
  return `#${new URLSearchParams({ ...place, ...more })}`;
}

/** The trial that says most about a case: one that failed, or else one with no verdict. */
function tellingTrial({ trials }) {
  const withVerdict = (verdict) => trials.find((trial) => trial.verdict === verdict);
  return withVerdict("fail") ?? withVerdict("error") ?? trials[0];
}

function currentRoute() {
  const query = new URLSearchParams(location.hash.slice(1));
  const item = IS_SESSION ? CASES[0] : CASES.find(({ key }) => key === query.get("case"));
  const numbered = (name) => item?.trials.find((trial) => String(trial.number) === query.get(name));
  return {
    otherCalls: query.has("other-calls"),
    missing: !item && query.get("case"),
    item,
    trial: item && (numbered("trial") ?? tellingTrial(item)),
    versus: numbered("vs"),
    call: query.get("call"),
  };
}

/** The trial to set beside this one: a passing trial for one that did not pass, and the reverse. */
function counterpart(item, trial) {
  const others = item.trials.filter((other) => other !== trial);
  return others.find((other) => other.verdict === (trial.verdict === "pass" ? "fail" : "pass")) ?? others[0];
}
