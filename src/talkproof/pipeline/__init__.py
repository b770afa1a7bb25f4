"""From a recording to a verdict: preprocessing, scoring, the decision and the Python API."""
