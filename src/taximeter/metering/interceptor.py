"""How an audit or a case changes a trial's traffic on purpose."""

from typing import Any

from taximeter.records import Call
from taximeter.wire.shapes import Api, ParsedResponse


class Interceptor:
    """Sees the agent's own requests and responses during one attempt at a trial. A subclass takes the steps it needs.

    The calls of judges and of the simulated user never reach it.
    """

    withholds = False
    """Hold each response back until `objection` has seen all of it."""

    def change_results(self, api: Api, body: dict[str, Any]) -> dict[str, Any]:
        """The request as if the agent had written it so: it is traced, recorded and matched in this form."""
        return body

    def edit(self, api: Api, body: dict[str, Any], call: Call) -> dict[str, Any]:
        """The request as it is to be sent, once its call has a place in the tree. Such a trial is not recorded."""
        return body

    def objection(self, parsed: ParsedResponse, call: Call) -> str | None:
        """Why the agent must not see this response, which makes the trial an ERROR."""
        return None

    def stops_agent(self, call: Call) -> bool:
        """Whether the agent's work ends before it sees this response. The trial goes on to its checks."""
        return False

    def marked(self, call: Call) -> Call:
        """The call as the trace is to show it."""
        return call
