"""How well confidences match outcomes, and the simple ways to mend them."""
