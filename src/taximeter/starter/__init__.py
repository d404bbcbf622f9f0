"""The files that `taximeter init` writes."""
