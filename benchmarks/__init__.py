"""Measurements of mirkdd. Run each from the root of a checkout, with `python -m`."""
