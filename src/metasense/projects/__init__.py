"""Set up a user's project: its params for their data, and its files."""
