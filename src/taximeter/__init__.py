"""A priced trace of every model call an LLM agent makes, and evals that read it."""
