"""How a trial talks to the agent under test."""
