"""Loads the public audio and scores that training uses."""
