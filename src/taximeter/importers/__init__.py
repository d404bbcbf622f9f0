"""Turns traces that other tools exported into calls and trials."""
