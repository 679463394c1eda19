"""Tracks each player's notes again, after the first pass has assigned the proposed notes to players."""
