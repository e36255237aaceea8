"""The scripts that MLflow loads registered models from."""
