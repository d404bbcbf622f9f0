"""Says what changed between passing trials and failing ones."""
