"""Metacognitive sensitivity (meta-d′), fitted in Stan."""
