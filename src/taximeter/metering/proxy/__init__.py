"""Meters other programs: a loopback server that their base-URL variables and `HTTPS_PROXY` are pointed at."""

from taximeter.metering.proxy.routes import Route
from taximeter.metering.proxy.server import Proxy

__all__ = ["Proxy", "Route"]
