"""Where the money went: a bill split by content, the rules of prompt caching, and what could be saved."""
