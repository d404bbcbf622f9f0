"""Applies a suite's checks to conversations that have already happened."""
