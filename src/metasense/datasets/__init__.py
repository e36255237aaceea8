"""Image streams and question sets."""
