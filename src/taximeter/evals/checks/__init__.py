"""The built-in checks, and running any check."""
