"""The examples that the rhythm network and the key model train on, and their evaluation."""
