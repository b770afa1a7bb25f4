"""Digits in any language of the lexicon, with Whisper."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from talkproof.audio.asr.alignment import Aligner
from talkproof.audio.asr.base import Slots, Word
from talkproof.audio.asr.beam_search import BeamSearch, Spelling
from talkproof.audio.asr.lexicon import DIGIT_WORDS, get_spoken_forms
from talkproof.audio.asr.segmentation import (
    compute_level_db,
    find_word_spans,
    select_frames_near_speech,
)
from talkproof.audio.asr.whisper_features import FRAME_SIZE, FRAMES_PER_S, compute_log_mel
from talkproof.audio.asr.whisper_model import MAX_FRAME_COUNT, create_branch, load_whisper_model
from talkproof.audio.asr.whisper_tokenizer import encode_prefix, encode_word
from talkproof.types import FloatArray

_PADDING_FRAMES = 50  # the decoder's attention rests on trailing silence
_CONTEXT_DIGITS = (3, 8, 0, 5, 1, 9, 6, 2, 7, 4)  # in order, they would suggest counting
_PEAK_AMPLITUDE = 0.5
_MIN_FRAMES_PER_WORD = 4
_VARIANT_LOG_PRIOR = -2.0  # of a form other than the standard one


@dataclass
class WhisperRecognizer:
    """It is thread-safe, and all languages share one model."""

    language: str

    def check_grammar(self, grammar: Slots) -> None:
        load_whisper_model()
        self._spell_slots(grammar)

    def transcribe(self, audio: FloatArray, grammar: Slots) -> list[Word]:
        frames = audio[: len(audio) - len(audio) % FRAME_SIZE].reshape(-1, FRAME_SIZE)
        if not frames.any():
            return []
        frames = frames * (_PEAK_AMPLITUDE / np.abs(frames).max())
        level_db = compute_level_db(frames)
        indices = select_frames_near_speech(level_db > 0)[: MAX_FRAME_COUNT - _PADDING_FRAMES]
        level_db, samples = level_db[indices], frames[indices].ravel()
        if len(indices) < _MIN_FRAMES_PER_WORD * len(grammar):
            return []

        model = load_whisper_model()
        log_mel = compute_log_mel(np.pad(samples, (0, _PADDING_FRAMES * FRAME_SIZE)))
        decode_tokens = partial(model.decode_tokens, model.encode_audio(log_mel))
        # As the previous sentence, the digits make the model write words, separated by commas.
        context_words = [DIGIT_WORDS[self.language][digit][0] for digit in _CONTEXT_DIGITS]
        prefix = create_branch(None, encode_prefix(context_words, self.language))
        decode_tokens(prefix, first_output=len(prefix) - 1)
        aligner, slots = Aligner(level_db > 0, len(grammar)), self._spell_slots(grammar)
        best = BeamSearch(decode_tokens, aligner).find_best_hypothesis(prefix[-1], slots)

        spans = find_word_spans(aligner.trace_word_starts(best.alignment), level_db)
        return [
            Word(
                text, int(indices[start]) / FRAMES_PER_S, int(indices[stop - 1] + 1) / FRAMES_PER_S
            )
            for text, (start, stop) in zip(best.words, spans, strict=True)
        ]

    def _spell_slots(self, grammar: Slots) -> list[list[Spelling]]:
        """Return each slot's spellings. The first word of a sentence may have a capital."""
        return [
            [
                Spelling(word, encode_word(text), _VARIANT_LOG_PRIOR if rank else 0)
                for word in slot
                for rank, form in enumerate(get_spoken_forms(word, self.language))
                for text in ([form] if index else dict.fromkeys([form, form.capitalize()]))
            ]
            for index, slot in enumerate(grammar)
        ]
