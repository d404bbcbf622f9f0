"""Turns trials into verdicts."""
