"""Choose which expert answers each input. One file for each policy."""
