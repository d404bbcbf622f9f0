"""Runs trials on a Ray cluster. The driver keeps the gate, the cap, the cassettes and the store."""
