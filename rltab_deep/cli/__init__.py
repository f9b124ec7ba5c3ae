"""The `rltab-deep` command: argument handling only."""
