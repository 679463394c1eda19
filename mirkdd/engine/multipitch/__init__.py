"""Multi-pitch estimation and note tracking: the active pitches of each frame, linked into proposed notes."""
