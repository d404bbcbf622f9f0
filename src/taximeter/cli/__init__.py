"""The `taximeter` command: one thin file per subcommand."""
