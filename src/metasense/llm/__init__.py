"""A language model that answers, and says how likely it is to be right."""
