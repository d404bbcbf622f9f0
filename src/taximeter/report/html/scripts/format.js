// Numbers and names as people read them. Bills and prices arrive already written, from exact sums.

const VERDICTS = {
  pass: { word: "Passed", sign: "✓" },
  fail: { word: "Failed", sign: "✕" },
  error: { word: "No verdict", sign: "!" },
};
// How each word for a case or a sabotage is coloured, worst first.
// A recording or a measurement is neither good nor bad.
const OUTCOME_TONES = {
  unnoticed: "fail",
  fail: "fail",
  undecided: "error",
  error: "error",
  noticed: "pass",
  pass: "pass",
  "not applied": "plain",
  recorded: "plain",
  measured: "plain",
};
const WHOLE = new Intl.NumberFormat("en");
const SHORT = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const SIGNIFICANT = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const MOMENT = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "short" });

const whole = (number) => WHOLE.format(number ?? 0);
const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
const moment = (unixTime) => MOMENT.format(unixTime * 1000);
const roughDollars = (amount) => `$${SIGNIFICANT.format(amount)}`;
const capitalised = (text) => text.replace(/^[a-z](?=[a-z]* |[a-z]+$)/, (letter) => letter.toUpperCase());
const dotted = (...parts) => parts.filter(Boolean).join(" · ");
const sum = (items, value) => items.reduce((total, item) => total + (value(item) ?? 0), 0);
const largest = (items, value) => items.reduce((most, item) => Math.max(most, value(item) ?? 0), 0);

/** Only all is 100%, and only none is 0%. */
function percent(share) {
  const rounded = Math.round(share * 100);
  if (rounded === 100 && share < 1) return ">99%";
  return rounded === 0 && share > 0 ? "<1%" : `${rounded}%`;
}

function priceOf(calls) {
  const amount = sum(calls, (call) => call.dollars);
  const written = amount && amount < 5e-7 ? roughDollars(amount) : `$${amount.toFixed(6)}`;
  if (!calls.some((call) => call.unknown)) return written;
  return amount ? `at least ${written}` : "cost unknown";
}

const distinct = (items, field) => [...new Set(items.map((item) => item[field]).filter(Boolean))].join(", ");
const pricedAsOf = (items) => distinct(items, "pricedAs") && `priced as ${distinct(items, "pricedAs")}`;

function duration(seconds) {
  if (seconds < 0.001) return "<1 ms";
  if (seconds < 0.9995) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 59.95) return `${seconds.toFixed(1)} s`;
  const rounded = Math.round(seconds);
  if (rounded < 3600) return `${Math.floor(rounded / 60)} min ${rounded % 60} s`;
  return `${Math.floor(rounded / 3600)} h ${Math.floor((rounded % 3600) / 60)} min`;
}

function fileSize(bytes) {
  if (bytes < 1000) return count(bytes, "byte");
  return bytes < 1e6 ? `${Math.round(bytes / 1000)} KB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

function oneLine(text, most = 200) {
  const line = text.slice(0, most).replace(/\s+/g, " ").trim();
  return text.length > most ? `${line}…` : line;
}

function outcomePill(outcome, tone = OUTCOME_TONES[outcome]) {
  if (!outcome) return null;
  return h(`span.pill.${tone}`, VERDICTS[tone] && h("span", { "aria-hidden": "true" }, VERDICTS[tone].sign), outcome);
}
