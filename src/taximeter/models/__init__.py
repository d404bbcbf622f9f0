"""The models that the built-in agent and the judge can talk to."""
