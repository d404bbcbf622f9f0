"""An agent behind HTTP, which taximeter starts behind its proxy or finds at a URL."""

from taximeter.targets.service.target import ServiceTarget

__all__ = ["ServiceTarget"]
