"""The demo: an assistant for the fictional Nimbus Labs, built from taximeter's public names alone."""

from taximeter.demo.assistant import agent

__all__ = ["agent"]
