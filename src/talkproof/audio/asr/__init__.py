"""Offline speech recognition, constrained to the phrases of a grammar.

A recognizer is not given the prompt. It selects among all phrases, so unrelated speech matches
the prompt only by chance.
"""

from talkproof.audio.asr.base import Slots, SpeechRecognizer, Word

__all__ = ["Slots", "SpeechRecognizer", "Word"]
