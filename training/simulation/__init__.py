"""Generates training scenes from the sources."""
