"""A run from start to finish: its options, its plan, its trials and its outputs."""
