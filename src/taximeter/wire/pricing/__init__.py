"""Where rates come from, and the arithmetic on them."""
