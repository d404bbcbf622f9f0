"""Reads suites and cases from files and from Python values."""
