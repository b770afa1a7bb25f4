"""Acoustic features, voice activity detection and speech recognition."""
