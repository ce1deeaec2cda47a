"""One small function for each subcommand."""
