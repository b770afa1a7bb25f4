"""Audio-visual synchrony: the measures, and the `sync` cue."""
