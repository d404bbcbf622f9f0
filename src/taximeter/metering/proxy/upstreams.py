"""Where each base-URL variable would have led a program without the proxy."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from taximeter.metering.base_urls import BEDROCK_VARIABLES, OTHER_SIGNED_VARIABLES, base_urls
from taximeter.metering.trial_meter import TrialMeter

_VERTEX = "https://aiplatform.googleapis.com"
_BEDROCK = "https://bedrock-runtime.REGION.amazonaws.com"
# Each variable's default, and the version to add for a client that expects the variable to end in one.
_DEFAULTS = {
    "ANTHROPIC_BASE_URL": ("https://api.anthropic.com", "/v1"),
    "OPENAI_BASE_URL": ("https://api.openai.com/v1", ""),
    "OPENAI_API_BASE": ("https://api.openai.com/v1", ""),
    "GOOGLE_GEMINI_BASE_URL": ("https://generativelanguage.googleapis.com", "/v1beta"),
    "GEMINI_API_BASE": ("https://generativelanguage.googleapis.com", "/v1beta"),
    "GOOGLE_VERTEX_BASE_URL": (_VERTEX, ""),
    "ANTHROPIC_VERTEX_BASE_URL": (f"{_VERTEX}/v1", ""),
    "OLLAMA_HOST": ("http://127.0.0.1:11434", ""),
    "CO_API_URL": ("https://api.cohere.com", ""),
} | dict.fromkeys(BEDROCK_VARIABLES, (_BEDROCK, ""))
# Clients read the first and, if it is not set, the second. So where only the second is set, both must lead there.
_FALLBACKS = {
    "OPENAI_API_BASE": "OPENAI_BASE_URL",
    "OPENAI_BASE_URL": "OPENAI_API_BASE",
    "GEMINI_API_BASE": "GEMINI_BASE_URL",
    "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "AWS_ENDPOINT_URL",
}
_FROM_THE_VERSION_ON = re.compile(r"/v\d\w*(?:/.*)?$")
_NEEDS_NO_VERSION = re.compile(r"/(?:v\d\w*|upload|download|api)(?:[/?]|$)")
_DOUBLED_VERSION = re.compile(r"^(/v\d\w*)\1(?=/)")
_LOCATION = re.compile(r"/locations/([a-z][a-z0-9-]*)[/?]")


@dataclass(frozen=True, slots=True)
class Upstream:
    """A server that the proxy passes requests on to, and the variable that names it."""

    variable: str
    """Empty for an address that is fixed in the program."""
    url: str
    is_own: bool
    """The user set the variable, so a request goes on exactly as the client wrote it."""

    @property
    def name(self) -> str:
        """Its segment of the proxy's path. google-genai forgets its project unless a Vertex URL has this ending."""
        return self.variable.lower() + (".googleapis.com" if self.url.endswith(".googleapis.com") else "")

    @property
    def path(self) -> str:
        """It stays in the variable, because clients look at how a base URL ends to decide what to add."""
        parts = urlsplit(self.url)
        return f"{parts.path}?{parts.query}" if parts.query else parts.path

    @property
    def is_bedrock(self) -> bool:
        return self.variable in BEDROCK_VARIABLES

    def url_for(self, target: str, region: str | None = None) -> str | None:
        """The URL for a path and query that a client sent. None if they lead out of the base URL."""
        parts = urlsplit(self.url)
        root = _FROM_THE_VERSION_ON.sub("", parts.path.rstrip("/"))
        path = target.partition("?")[0]
        if not f"{path}/".startswith(f"{root}/") or ".." in unquote(path).split("/"):
            return None
        rest, origin = target.removeprefix(root), f"{parts.scheme}://{parts.netloc}"
        if self.is_own:
            return origin + target
        rest = _DOUBLED_VERSION.sub(r"\1", rest)
        if not _NEEDS_NO_VERSION.match(rest):
            rest = _DEFAULTS[self.variable][1] + rest
        if origin == _VERTEX:
            origin = _vertex_origin(rest)
        elif origin == _BEDROCK:
            if not (region and re.fullmatch(r"[a-z0-9-]+", region)):
                return None
            origin = origin.replace("REGION", region)
        return origin + root + rest

    def second_guess(self, url: str) -> str | None:
        """After a 404: the URL that a client meant if it expected `/v1` in the user's variable, where there is none."""
        base = self.url.rstrip("/")
        if self.variable.startswith("ANTHROPIC") and url.startswith(f"{base}/messages") and not base.endswith("/v1"):
            return f"{base}/v1{url.removeprefix(base)}"
        return None


def upstreams_in(settings: Mapping[str, str], meter: TrialMeter) -> list[Upstream]:
    """Those that the proxy can stand in for without breaking a client."""
    own = base_urls(settings)
    takes_signed = meter.limits.sign_bedrock or meter.replaying  # A replay sends nothing, so it signs nothing.
    upstreams = [Upstream(variable, url, is_own=True) for variable, url in own.items()]
    for variable, (default, _) in _DEFAULTS.items():
        # An empty value opts out. The two SDKs' own variables are set even so, or nothing would be metered.
        is_unset = variable not in settings or (
            variable in ("ANTHROPIC_BASE_URL", "OPENAI_BASE_URL") and not settings[variable]
        )
        if is_unset:
            upstreams.append(Upstream(variable, settings.get(_FALLBACKS.get(variable, "")) or default, is_own=False))
    return [upstream for upstream in upstreams if _is_safe(upstream, settings, takes_signed)]


def _is_safe(upstream: Upstream, settings: Mapping[str, str], takes_signed: bool) -> bool:
    if upstream.is_bedrock:
        has_token = bool(settings.get("AWS_BEARER_TOKEN_BEDROCK"))
        if has_token and upstream.variable == "AWS_ENDPOINT_URL_BEDROCK_RUNTIME" and upstream.url.startswith("https"):
            return False  # botocore refuses to send a bearer token over plain HTTP.
        # A signature covers the address. And only the user's own URL tells which region a bearer token is meant for.
        return takes_signed or (upstream.is_own and has_token)
    if upstream.variable == "GOOGLE_VERTEX_BASE_URL":
        # Given a base URL, google-genai no longer takes its project from the default credentials.
        return upstream.is_own or bool(settings.get("GOOGLE_CLOUD_PROJECT") or settings.get("GOOGLE_API_KEY"))
    return upstream.variable not in OTHER_SIGNED_VARIABLES


def _vertex_origin(path: str) -> str:
    location = found[1] if (found := _LOCATION.search(path)) else "global"
    if location in ("us", "eu"):
        return f"https://aiplatform.{location}.rep.googleapis.com"
    return _VERTEX if location == "global" else f"https://{location}-aiplatform.googleapis.com"
