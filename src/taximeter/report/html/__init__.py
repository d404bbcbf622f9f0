"""The viewer: one self-contained HTML page for a run."""
