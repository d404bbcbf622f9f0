"""What the proxy knows about one program: whose calls it makes, and where its requests go."""

import json
import re
import secrets
import sys
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from taximeter.metering.base_urls import VARIABLES
from taximeter.metering.proxy.upstreams import Upstream, upstreams_in
from taximeter.metering.scope import Scope, entered, owner
from taximeter.wire.hosts import _PROVIDER_HOST, is_provider_host

_PROXY_VARIABLES = [f"{name}_proxy" for name in ("http", "https", "all", "no")]
_SETTINGS = (
    *VARIABLES,
    *_PROXY_VARIABLES,
    *map(str.upper, _PROXY_VARIABLES),
    "AWS_ENDPOINT_URL",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "GOOGLE_CLOUD_PROJECT",
    "NODE_OPTIONS",
)
_KEYS = ("AWS_BEARER_TOKEN_BEDROCK", "GOOGLE_API_KEY")
_LOOPBACK = "127.0.0.1,localhost"
_NODE_PRELOAD = Path(__file__).with_name("node_fetch.cjs")
_FIXED = "https"

NO_SUCH_ROUTE = "no such route; it ends with the trial that it was made for"

# Every route's token starts with this, which tells an environment that already leads to this process.
_PROCESS_MARK = secrets.token_hex(4)


def settings_in(environment: Mapping[str, str]) -> dict[str, str]:
    """The variables that a route depends on. Of a key it matters only that there is one."""
    settings = {name: environment[name] for name in _SETTINGS if name in environment}
    return settings | {name: "set" for name in _KEYS if environment.get(name)}


def is_routed(settings: Mapping[str, str]) -> bool:
    return any(f"/{_PROCESS_MARK}" in value for value in settings.values())


def for_command(command: str, variables: dict[str, str]) -> dict[str, str]:
    """Ollama's server takes the address to listen on from the same variable as its clients."""
    if re.search(r"\bollama(?:\.exe)?['\"]? +serve\b", command):
        return {name: value for name, value in variables.items() if name != "OLLAMA_HOST"}
    return variables


class Route:
    """One program's way through the proxy, under a secret token. It lasts until the proxy closes it.

    Its calls belong to its scope, which `switch` can change while the program runs.
    """

    def __init__(self, origin: str, scope: Scope, settings: Mapping[str, str], relays: Mapping[str, str]) -> None:
        """`relays` has the new values of the variables whose connections are passed on unread."""
        self.token = _PROCESS_MARK + secrets.token_hex(16)
        self.settings, self.sign_bedrock = settings, scope.meter.limits.sign_bedrock
        self.replaying = scope.meter.replaying
        self.scope: Scope | None = scope
        self._origin, self._relays, self._upstreams = origin, relays, upstreams_in(settings, scope.meter)

    @property
    def variables(self) -> dict[str, str]:
        """What to add to the program's environment."""
        if self._setting("no_proxy") == "*":
            return self.base_url_variables
        return self.base_url_variables | self._proxy_variables() | self._node_variables()

    @property
    def base_url_variables(self) -> dict[str, str]:
        """`variables` without those that catch a program which ignores the base URLs."""
        prefix = f"{self._origin}/{self.token}"
        variables = {upstream.variable: f"{prefix}/{upstream.name}{upstream.path}" for upstream in self._upstreams}
        return variables | dict(self._relays) | (self._no_proxy() if self._users_proxy("http") else {})

    def switch(self, scope: Scope | None) -> None:
        """Calls from now on belong to `scope`. With None, or once that has ended, they are calls with no owner."""
        self.scope = scope

    def owner(self) -> Scope | None:
        with entered(self.scope):
            return owner()

    def upstream(self, name: str) -> Upstream | None:
        return next((upstream for upstream in self._upstreams if upstream.name == name), None)

    def outbound_proxy(self, url: str) -> str | None:
        """The user's own proxy, if the program would have reached `url` through one."""
        parts = urlsplit(url)
        if not (proxy := self._users_proxy(parts.scheme)) or url.startswith(self._origin):
            return None
        from urllib.request import proxy_bypass, proxy_bypass_environment  # type: ignore[attr-defined]

        host, skipped = parts.netloc.rpartition("@")[2], self._setting("no_proxy")
        is_skipped = proxy_bypass_environment(host, {"no": skipped}) if skipped else proxy_bypass(host)
        return None if is_skipped else proxy

    def _proxy_variables(self) -> dict[str, str]:
        """`HTTPS_PROXY` shows the connections of a program that ignores the base URLs."""
        users = self._users_proxy("https")
        if users and not users.startswith("http://"):
            return {}  # A tunnel can be passed on only to a plain HTTP proxy.
        url = self._origin.replace("//", f"//taximeter:{self.token}@")
        return {"https_proxy": url, "HTTPS_PROXY": url} | self._no_proxy()

    def _node_variables(self) -> dict[str, str]:
        preload = f"--require {json.dumps(str(_NODE_PRELOAD), ensure_ascii=False)}"
        return {
            "NODE_OPTIONS": f"{self.settings.get('NODE_OPTIONS', '')} {preload}".strip(),
            "TAXIMETER_FETCH_URL": f"{self._origin}/{self.token}/{_FIXED}/",
            "TAXIMETER_FETCH_HOSTS": _PROVIDER_HOST.pattern,
        }

    def _no_proxy(self) -> dict[str, str]:
        skipped = self._setting("no_proxy")
        value = skipped if skipped == "*" else f"{skipped},{_LOOPBACK}".removeprefix(",")
        return {"no_proxy": value, "NO_PROXY": value}

    def _users_proxy(self, scheme: str) -> str | None:
        proxy = self._setting(f"{scheme}_proxy") or self._setting("all_proxy")
        if not proxy and sys.platform in ("darwin", "win32"):
            from urllib.request import getproxies

            proxy = getproxies().get(scheme, "")
        return (proxy if "://" in proxy else f"http://{proxy}") if proxy else None

    def _setting(self, name: str) -> str:
        return self.settings.get(name) or self.settings.get(name.upper(), "")


def locate(routes: Mapping[str, Route], target: str) -> tuple[Route | None, Upstream | None, str]:
    """The route and the upstream that a request's target names, and the rest of the target."""
    found = re.fullmatch(r"/(\w+)/([\w.]+)(.*)", target)
    route = routes.get(found[1]) if found else None
    if not (found and route):
        return None, None, ""
    # Node's preload names a provider's host in the path.
    fixed = re.fullmatch(r"/(([\w.-]+)(?::\d+)?)(/.*)", found[3]) if found[2] == _FIXED else None
    if fixed and is_provider_host(fixed[2]):
        return route, Upstream("", f"https://{fixed[1]}", is_own=True), fixed[3]
    return route, route.upstream(found[2]), found[3]
