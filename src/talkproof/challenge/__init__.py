"""The spoken prompt, which stops the replay of a genuine video."""
