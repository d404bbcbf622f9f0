"""`taximeter chat`: a metered conversation with any agent."""
