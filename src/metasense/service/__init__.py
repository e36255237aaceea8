"""What the Prefect flows and `metasense serve` are made of."""
