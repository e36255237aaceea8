"""One class for each kind of event. `detector.py` has their interface."""
