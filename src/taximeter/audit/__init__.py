"""Would these evals notice? Sabotages an agent on the wire, and sees which cases fail."""
