"""Wires the runner, the store and the reports together."""
