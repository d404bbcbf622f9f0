"""What each provider API looks like on the wire, and what it costs."""
