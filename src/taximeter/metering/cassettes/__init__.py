"""Cassettes on disk: a file for each case, and one for each system prompt and tool list that the cases share."""

from taximeter.metering.cassettes.folder import Cassettes

__all__ = ["Cassettes"]
