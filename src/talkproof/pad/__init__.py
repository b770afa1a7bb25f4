"""Presentation attack detection (PAD): the cue protocol, the registry and every cue."""
