"""Cases, checks, suite files, gates, diagnosis and the simulated user."""
