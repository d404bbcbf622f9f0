// What one call was sent and how it was priced, built only when someone asks.

const MESSAGES_AT_ONCE = 12;

function callDetails(call, calls) {
  const messages = messagesSent(call, calls);
  const offered = parsedJson(call.offered) ?? [];
  const jsonFold = (title, text) => text && fold(title, () => jsonBlock(text));
  return [
    callFacts(call),
    call.gaps.includes("request") && h("p.quiet", "What was sent is unknown: its text was not exported or kept."),
    call.system && fold(["System prompt ", h("span.quiet", oneLine(call.system))], () => codeBlock(call.system)),
    messages.length && fold(`${count(messages.length, "message")} sent`, () => messageList(messages)),
    offered.length && fold(`${count(offered.length, "tool")} offered`, () => offered.map(offeredTool)),
    jsonFold("Settings", call.settings),
    jsonFold("Usage as the provider reported it", call.usage),
  ];
}

function callFacts(call) {
  const tokens = (total, ...parts) => {
    const among = parts.filter(([number]) => number).map(([number, kind]) => `${whole(number)} ${kind}`);
    return total === undefined ? "not reported" : whole(total) + (among.length ? ` (${among.join(", ")})` : "");
  };
  const unspent = isReplay(call) ? "replayed, so not spent" : call.replayed && !call.unpriced && "paid earlier";
  // A log does not give the status of a call that went well.
  const status = call.status
    ? !(IS_PAST && call.status === 200) && `HTTP ${call.status}`
    : !call.unread && "no response";
  return facts([
    ["Model", dotted(call.model, call.provider, call.api)],
    ["Tokens in", tokens(call.input, [call.cacheRead, "read from the cache"], [call.cacheWrite, "written to it"])],
    ["Tokens out", tokens(call.output, [call.reasoningTokens, "reasoning"])],
    ["Price", dotted(call.price, pricedAsOf([call]), unspent)],
    ["Per million tokens", call.rates],
    [
      "Time",
      dotted(
        call.seconds && duration(call.seconds),
        call.firstChunk && `first chunk after ${duration(call.firstChunk)}`,
      ),
    ],
    ["Ended", dotted(call.stop, status)],
    ["Id", dotted(call.id, call.inferred && "its trial was inferred from the thread that made it")],
  ]);
}

function messageList(messages) {
  const earlier = messages.slice(0, -MESSAGES_AT_ONCE);
  return [
    earlier.length && fold(count(earlier.length, "earlier message"), () => earlier.map(sentMessage)),
    messages.slice(-MESSAGES_AT_ONCE).map(sentMessage),
  ];
}

function sentMessage(message) {
  return h(
    "div.sent",
    h("span.label", message.failed ? "tool error" : message.role),
    h(
      "div",
      message.text && (message.role === "tool" ? jsonBlock : textBlock)(message.text),
      message.tools.map((tool) => codeBlock(`${tool.name} ${lettersDecoded(tool.arguments)}`)),
      message.attachments.map(attachmentView),
    ),
  );
}

function offeredTool({ name, description, parameters }) {
  const summary = [h("code", name), " ", h("span.quiet", oneLine(description ?? ""))];
  return fold(summary, () => [textBlock(description ?? ""), codeBlock(JSON.stringify(parameters, null, 2))]);
}

/** An address is shown as text and never fetched. */
function attachmentView({ type = "file", address, bytes, image }) {
  if (address) return h("p.attachment", `${type}, not loaded: `, h("code", oneLine(address, 500)));
  const label = dotted(type, bytes && fileSize(bytes));
  if (!image) return h("p.attachment", label);
  return fold(label, () => h("img", { alt: "The attached image", src: `data:${type};base64,${image}` }), "attachment");
}
