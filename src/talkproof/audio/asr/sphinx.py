"""English words, with PocketSphinx, whose model is part of its package."""

import threading
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from talkproof.audio.asr.base import Slots, Word
from talkproof.exceptions import SetupError
from talkproof.types import FloatArray

_HOPS_PER_S = 100


class SphinxRecognizer:
    """It is thread-safe."""

    language = "en"

    def check_grammar(self, grammar: Slots) -> None:
        _load_decoder(grammar)

    def transcribe(self, audio: FloatArray, grammar: Slots) -> list[Word]:
        # The acoustic model was not trained on the digital silence that noise suppression gives.
        dither = np.random.default_rng(0).normal(0, 4, len(audio))
        samples = (audio * (16_000 / np.abs(audio).max()) + dither).astype(np.int16)
        decoder, lock = _load_decoder(grammar)
        with lock:
            decoder.reinit_feat()  # resets the noise estimate of the previous recording
            decoder.start_utt()
            decoder.process_raw(samples.tobytes(), full_utt=True)
            decoder.end_utt()
            words = [
                Word(
                    segment.word.partition("(")[0],
                    segment.start_frame / _HOPS_PER_S,
                    (segment.end_frame + 1) / _HOPS_PER_S,
                )
                for segment in decoder.seg() or []
                if segment.word[0] not in "<[("
            ]
        return words if len(words) == len(grammar) else []


@lru_cache(8)
def _load_decoder(grammar: Slots) -> tuple[Any, "threading.Lock"]:
    import pocketsphinx  # `check` does not need it

    vocabulary = {word for slot in grammar for word in slot}
    decoder = pocketsphinx.Decoder(
        lm=None, dict=None, loglevel="FATAL", bestpath=False, beam=1e-80, wbeam=1e-60, pbeam=1e-80
    )
    # Adding only the grammar's words is much faster than loading the whole dictionary.
    with Path(pocketsphinx.get_model_path("en-us/cmudict-en-us.dict")).open() as dictionary:
        for entry, _, phones in (line.partition(" ") for line in dictionary):
            if entry.partition("(")[0] in vocabulary:
                decoder.add_word(entry, phones.strip(), False)
    if unknown_words := sorted(word for word in vocabulary if not decoder.lookup_word(word)):
        raise SetupError(
            f"The grammar has words that are not in the English dictionary: "
            f"{', '.join(unknown_words)}. Replace them, and spell numbers out."
        )
    rule = " ".join(f"({' | '.join(slot)})" for slot in grammar)
    decoder.add_jsgf_string("prompt", f"#JSGF V1.0; grammar g; public <p> = {rule};")
    decoder.activate_search("prompt")
    return decoder, threading.Lock()
