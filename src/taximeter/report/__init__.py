"""Everything that turns a run into output."""
