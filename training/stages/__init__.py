"""The stages of `python -m training`, one module for each network or group of networks."""
