"""Cases, checks, suite files, the runner and the gate."""
