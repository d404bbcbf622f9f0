"""A service as the agent under test."""

import os
from collections.abc import Mapping
from pathlib import Path

from taximeter.errors import AgentError, UsageError, did_you_mean
from taximeter.evals.checks.running import NO_STATE
from taximeter.evals.service import Service, placeholders_in
from taximeter.metering import unseen
from taximeter.metering.scope import Scope, current_scope
from taximeter.metering.trial_meter import TrialMeter
from taximeter.targets.base import Session, TargetError, variables_of
from taximeter.targets.command import command_line
from taximeter.targets.service.conversation import Conversation, base_url, learn_secrets
from taximeter.targets.service.instances import Instance, InstancePool, settle

_OWN_NAMES = ("prompt", "session", "history")
_DYING_SECONDS = 0.3


class ServiceTarget:
    """A suite's `service`, for the length of a run. With `start` its calls are traced, and with `url` they are not.

    `model` and `parameters` fill placeholders. With `has_state`, a fixture may give the variables that it needs.
    """

    needs_state = False

    def __init__(
        self, service: Service, folder: Path, model: str | None, parameters: Mapping[str, str], *, has_state: bool
    ) -> None:
        self._service, self._names = service, {**parameters, **({} if model is None else {"model": model})}
        self.traced = service.start is not None
        self.remembers = bool(service.session or service.send.placeholders() & {"session", "history"})
        _refuse_unfilled(service, self._names, has_state)
        self._pool = InstancePool(self._line_for, folder)
        if self.traced:
            self._line_for(0)

    async def open(self, state: object = NO_STATE) -> Session:
        scope, variables = current_scope.get(), variables_of(state)
        assert scope is not None
        learn_secrets(self._service, variables)  # The log of a start that fails may hold one.
        if not self.traced:
            url = base_url(self._service, variables)
            return _RemoteSession(Conversation(self._service, url, self._names, variables, scope.meter), scope)
        instance = await self._pool.take(scope, variables)
        conversation = Conversation(self._service, instance.url, self._names, variables, scope.meter)
        return _InstanceSession(conversation, instance, self._pool, scope.meter)

    async def close(self) -> None:
        await self._pool.close()

    def _line_for(self, port: int) -> str:
        start = self._service.start or ""
        used = {name: value for name, value in self._names.items() if name in placeholders_in(start)}
        return command_line(start, None, {**used, "port": str(port)})


class _RemoteSession:
    def __init__(self, conversation: Conversation, scope: Scope) -> None:
        self._conversation, self._scope = conversation, scope

    async def send(self, prompt: str) -> str:
        """Each turn is an unseen call in the trace, which keeps its cost from reading as nothing."""
        advice = "give the service a `start` command to trace it"
        if refusal := unseen.report(self._scope, "a turn of a service at a `url`", advice):
            raise AgentError(refusal)
        return await self._conversation.send(prompt)

    async def close(self) -> None:
        """It holds no connection between turns."""


class _InstanceSession:
    def __init__(self, conversation: Conversation, instance: Instance, pool: InstancePool, meter: TrialMeter) -> None:
        self._conversation, self._instance, self._pool, self._meter = conversation, instance, pool, meter

    async def send(self, prompt: str) -> str:
        process = self._instance.process
        try:
            reply = await self._conversation.send(prompt)
        except AgentError as error:
            # A server writes its traceback after it has sent its 500, and a dying one closes its sockets first.
            died = await process.wait(_DYING_SECONDS) is not None
            message = f"the service {process.ending}" if died else str(error)
            raise TargetError(message, self._conversation.without_secrets(process.log)) from None
        await settle(self._meter)
        return reply

    async def close(self) -> None:
        meter = self._meter
        if not (
            interrupted := self._conversation.is_waiting or meter.aborted or meter.agent_stopped or bool(meter.problem)
        ):
            await settle(meter, quiet=0.0)
        await self._pool.give_back(self._instance, interrupted=interrupted or bool(meter.in_flight))


def _refuse_unfilled(service: Service, names: Mapping[str, str], has_state: bool) -> None:
    """Every placeholder needs a value, and every flag a placeholder."""
    used = placeholders_in(service.start)
    for request in service.requests:
        used |= request.placeholders()
        for name in sorted(request.placeholders() - {*_OWN_NAMES, *names}):
            flag = "--model" if name == "model" else f"--set {name}=VALUE"
            hint = did_you_mean(name, _OWN_NAMES) or f"; pass {flag}, or write {{{{{name}}}}} for the text itself"
            raise UsageError(f"{request.place}: nothing fills in {{{name}}}{hint}")
        needed = request.placeholders("variable") | placeholders_in(service.url, "variable")
        if not has_state and (unset := [name for name in sorted(needed) if not os.environ.get(name, "").strip()]):
            raise UsageError(f"{request.place}: the variable {unset[0]} is not set; set it, or put it in .env")
    for name in names:
        flag = "--model" if name == "model" else f"--set {name}"
        if name in (*_OWN_NAMES, "port"):
            raise UsageError(f"{flag}: taximeter fills in {{{name}}} itself")
        if name not in used:
            raise UsageError(f"{flag} cannot reach the service: put {{{name}}} in its `start` or in a request")
