// A tool call with its arguments and result.

function toolView(tool, call) {
  const missing = missingResult(tool, call);
  const outcome = missing ?? jsonInBrief(tool.result);
  const isChanged = tool.original !== null;
  const summary = [
    h("code.tool-name", tool.name),
    tool.byProvider && tag("run by the provider"),
    isChanged && tag("result changed", "error"),
    tool.failed && tag("error", "fail"),
    h("code", argumentsInBrief(tool.arguments)),
    outcome && h("span.result.quiet", `→ ${outcome}`),
  ];
  const part = (label, text) => [h("span.label", label), text ? jsonBlock(text) : h("p.quiet", noText(call))];
  const details = () => [
    part("Arguments", tool.arguments),
    !missing && part(isChanged ? "What the model was told instead" : "Result", tool.result),
    isChanged && part("What the tool really returned", tool.original),
  ];
  return fold(summary, details, "tool-call.searched");
}

/** Why there is no result to show, or null if there is one. That none was sent is said only where it is known. */
function missingResult(tool, call) {
  if (tool.result === "" && hasTextGap(call)) return "result unknown";
  if (tool.result !== null) return null;
  return tool.byProvider || IS_PAST || call.gaps.includes("results") ? "result unknown" : "no result was sent";
}

/** `{"city": "Paris"}` as `city: "Paris"`. */
function argumentsInBrief(text) {
  if (!text.startsWith("{") || parsedJson(text) === undefined) return oneLine(text);
  const unquoteKey = (string, colon) => (colon && /^"\w+":$/.test(string) ? string.replaceAll('"', "") : string);
  return jsonInBrief(text.slice(1, -1)).replace(/"(?:[^"\\]|\\.)*"(:)?/g, unquoteKey);
}
