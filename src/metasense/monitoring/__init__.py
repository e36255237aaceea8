"""Follow experts over trial files as they arrive, and notice when one gets worse."""
