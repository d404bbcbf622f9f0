// The reader's own verdicts and notes. They are kept in the browser, and saved as the file for `grade --labels`.

const CAN_LABEL = !IS_AUDIT; // sabotaged trials cannot be graded
// A key for each trial, so that two tabs on one run do not overwrite each other. Other runs have other keys.
const LABEL_PREFIX = `taximeter-label:${RUN.id}:${Math.floor(RUN.startedAt)}:`;
const NO_LABEL = { label: "", note: "" };
const LABEL_WORDS = { pass: "good", fail: "bad" };

const labels = new Map();
let labelsAreKept = true;

const labelKey = (trial) => `${LABEL_PREFIX}${trial.number}:${trial.item.key}`;
const labelOf = (trial) => (labels.size && labels.get(labelKey(trial))) || NO_LABEL;
const isUnlabelled = (trial) => !labelOf(trial).label;
/** A trial with no verdict has nothing to disagree with. */
const isDisputed = (trial) =>
  !isUnlabelled(trial) && trial.verdict in LABEL_WORDS && !IS_SESSION && labelOf(trial).label !== trial.verdict;

function readLabel(key, stored) {
  const { label, note } = parsedJson(stored) ?? NO_LABEL;
  const entry = { label: Object.hasOwn(LABEL_WORDS, label) ? label : "", note: typeof note === "string" ? note : "" };
  if (entry.label || entry.note) labels.set(key, entry);
  else labels.delete(key);
}

function setLabel(trial, change) {
  const [key, entry] = [labelKey(trial), JSON.stringify({ ...labelOf(trial), ...change })];
  readLabel(key, entry);
  const write = (storage) => (labels.has(key) ? storage.setItem(key, entry) : storage.removeItem(key));
  if (withStorage(write) === null) labelsAreKept = false;
  changed("cases");
}

function startLabels() {
  const isOurs = (key) => key?.startsWith(LABEL_PREFIX);
  withStorage((storage) => {
    for (const key of Object.keys(storage).filter(isOurs)) readLabel(key, storage.getItem(key));
  });
  addEventListener("storage", ({ key, newValue }) => {
    if (!isOurs(key)) return;
    readLabel(key, newValue);
    changed("cases");
  });
}

/** A leading apostrophe keeps a spreadsheet from running a cell as a formula. `grade` takes it off again. */
function csvCell(value) {
  const text = String(value).replace(/^(?='*(?:\s*[=+\-@]|[\t\r]))/, "'");
  return /[",;\t\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function saveLabels() {
  if (!labels.size) return;
  const labelled = DATA.cases.flatMap((item) => item.trials).filter((trial) => labelOf(trial) !== NO_LABEL);
  const rows = labelled.map((trial) => [trial.item.name, trial.number, labelOf(trial).label, labelOf(trial).note]);
  const text = [["name", "trial", "label", "note"], ...rows].map((row) => `${row.map(csvCell)}\r\n`).join("");
  const byteOrderMark = /[^\0-\x7f]/.test(text) ? "\ufeff" : ""; // without it, Excel does not read UTF-8
  const href = URL.createObjectURL(new Blob([byteOrderMark, text], { type: "text/csv" }));
  h("a", { href, download: `labels-${RUN.id}.csv` }).click();
}

function saveButton() {
  const title = "Save the labels as the file that taximeter grade --labels reads";
  return watching("cases", button("save", saveLabels, { title }, "Save labels", h("kbd", "s")), (control) => {
    control.disabled = !labels.size;
  });
}

function labelProgress() {
  const labelled = TRIALS.filter((trial) => !isUnlabelled(trial)).length;
  return `${whole(labelled)} of ${whole(TRIALS.length)} labelled`;
}

/** The next trial with no label among those that the search and filters keep, going round to the start. */
function goToUnlabelled() {
  const after = TRIALS.indexOf(currentRoute().trial) + 1;
  const around = [...TRIALS.slice(after), ...TRIALS.slice(0, after)].filter(isUnlabelled);
  const next = around.find((trial) => keptTrials(trial.item)?.includes(trial)) ?? around[0];
  if (next && !IS_SESSION) location.hash = linkWithSearch(next.item, next);
}

/** The bar at the foot of a trial. */
function labelDock(trial) {
  const choice = (label, word, key) => {
    const toggle = () => setLabel(trial, { label: labelOf(trial).label === label ? "" : label });
    return button(label, toggle, { id: `label-${label}` }, word, h("kbd", key));
  };
  const choices = { pass: choice("pass", "Good", "g"), fail: choice("fail", "Bad", "b") };
  const oninput = () => setLabel(trial, { note: note.value });
  const note = h("textarea", { id: "note", rows: 1, placeholder: "Add a note", "aria-label": "Note", oninput });
  const status = h("span.quiet.progress", { "aria-live": "polite" });
  const next = button("next", goToUnlabelled, "Next unlabelled", h("kbd", "u"));
  const dock = h("div.dock", { role: "group", "aria-label": "Your label" }, choices.pass, choices.fail);
  const toChart = button("to-chart", () => moveTo(VIEW.querySelector(".context .chart"), 0.5), "Chart");
  fill(dock, [h("label.note", note, h("kbd", "a")), status, !IS_SESSION && next, saveButton(), toChart]);
  return watching("cases", dock, () => {
    const { label, note: text } = labelOf(trial);
    for (const [value, control] of Object.entries(choices)) control.setAttribute("aria-pressed", value === label);
    if (note.value !== text) note.value = text;
    next.disabled = !TRIALS.some(isUnlabelled);
    refill(
      status,
      !labelsAreKept && tag("this browser keeps no labels: save them", "error"),
      isDisputed(trial) && tag("disagrees with the checks", "error"),
      !IS_SESSION && labelProgress(),
    );
  });
}
