// The frame that the charts share. The drawing is stretched to fit, and the labels are HTML so that they are not.

const PLOT = { width: 400, height: 100 };

const across = (position, slots) => ((position / slots) * PLOT.width).toFixed(2);
const up = (value, top) => ((1 - Math.min(value / top, 1)) * PLOT.height).toFixed(2);

/** The next round number, so that the top and the middle of an axis are easy to read. */
function axisTop(most) {
  if (most <= 0) return 1;
  const unit = 10 ** Math.floor(Math.log10(most));
  return [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].find((step) => step * unit >= most) * unit;
}

function plot({ label, bottom = 0, top, tick, classes = "", overlay }, ...shapes) {
  const drawing = svg("svg", { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, preserveAspectRatio: "none" }, shapes);
  const ticks = h(
    "div.ticks",
    [top, (top + bottom) / 2, bottom].map((value) => h("span", tick(value))),
  );
  return h(`div.plot.${classes}`, { role: "img", "aria-label": label }, ticks, h("div.canvas", drawing, overlay));
}

/** One path for a whole series of bars. `span(item, index)` gives a bar's two ends, or nothing. */
function bars(items, top, classes, span) {
  const gap = items.length > 90 ? 0 : items.length > 4 ? 0.14 : 0.3;
  const outline = items.map((item, index) => {
    const [from, to] = span(item, index) ?? [0, 0];
    if (to <= from) return "";
    const [left, right] = [index + gap, index + 1 - gap].map((position) => across(position, items.length));
    return `M${left} ${up(from, top)}V${up(to, top)}H${right}V${up(from, top)}z`;
  });
  return svg("path", { class: classes, d: outline.join("") });
}

/** A line through the values, with a dot on each while there are few. A null is skipped. */
function line(values, top, classes, dotClass = () => "") {
  const points = values.map(
    (value, index) => value !== null && `${across(index + 0.5, values.length)} ${up(value, top)}`,
  );
  const dot = (point, index) => point && svg("path", { class: `dot ${dotClass(index)}`, d: `M${point}h0.01` });
  const path = points.some(Boolean) && svg("path", { class: "line", d: `M${points.filter(Boolean).join("L")}` });
  return svg("g", { class: classes }, path, values.length <= 40 && points.map(dot));
}

/**
 * Lets a pointer or the arrow keys pick an item in the plots inside `figure`, and describes it below them.
 * Returns the function that picks the one to go back to when the mouse leaves.
 */
function pickable(figure, slots, { describe, choose }) {
  const readout = h("p.readout", { "aria-live": "polite" });
  let picked, kept;
  const pick = (index) => {
    picked = Math.min(Math.max(index, 0), slots - 1);
    setAttributes(figure, { "--slots": slots, "--picked": picked });
    refill(readout, describe(picked));
  };
  const point = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    pick(Math.floor(((event.clientX - box.left) / box.width) * slots));
  };
  const onkeydown = (event) => {
    const move = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (move) pick(picked + move);
    if (event.key === "Enter") choose?.(picked);
  };
  for (const canvas of figure.querySelectorAll(".canvas")) {
    setAttributes(canvas, { onpointermove: point, onpointerdown: point, onclick: () => choose?.(picked) });
  }
  const onpointerleave = (event) => event.pointerType === "mouse" && pick(kept);
  fill(figure, [{ tabindex: 0, onkeydown, onpointerleave }, readout]);
  return (index) => pick((kept = index));
}

const legend = (entries) =>
  h(
    "ul.legend",
    entries.filter(Boolean).map(([key, label]) => h(`li.${key}`, label)),
  );
