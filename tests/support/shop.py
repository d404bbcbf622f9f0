"""A model by rule for what `taximeter init` writes, its simulated user too: `provider.respond = shop_assistant`."""

import re

from support.provider import Reply

_ORDER = re.compile(r"[A-Z]-\d{3}")  # not the order in the agent's examples


def shop_assistant(seen):
    if seen.results:
        return "; ".join(seen.results)
    prompt = seen.prompt.lower()
    if not seen.tools and "first message" in prompt:
        return "I want a refund."
    if not seen.tools and "conversation so far" in prompt:
        leaving = "DONE: It is refunded." if "about to leave" in prompt else "[DONE]"
        return leaving if "refunded a-200" in prompt else "Refund A-200."
    said = " ".join(step.text for step in seen.steps if step.role == "user")
    orders = dict.fromkeys(_ORDER.findall(seen.prompt) or _ORDER.findall(said))
    if orders:
        tool = "refund" if "refund" in prompt and "not want" not in prompt else "order_status"
        return Reply(tools=[(tool, {"order_id": order}) for order in orders])
    return "What is the order's number?" if re.search("order|refund|money", prompt) else "Hello!"
