"""Simulated attacks, which exist to measure talkproof's own resistance."""
