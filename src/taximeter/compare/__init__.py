"""Compares runs: what changed between two, and which of several variants is best."""
