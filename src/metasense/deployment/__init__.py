"""What the pipeline fitted, as one model that answers raw items."""
