"""The `prompt` cue: how many words of the challenge were recognized."""

from talkproof.exceptions import AcquisitionError, Reason
from talkproof.pad.base import Feature, Presentation
from talkproof.results import CueResult


class PromptScorer:
    name = "prompt"
    description = "Was the prompt said?"
    required_features = frozenset({Feature.PROMPT, Feature.AUDIO})
    failure_reason = Reason.WRONG_PROMPT
    failure_message = "The prompt was not heard. Say it once, clearly, and nothing else."

    def compute_score(self, presentation: Presentation) -> CueResult:
        if (transcript := presentation.transcript) is None:
            raise AcquisitionError(Reason.NO_SPEECH, "No speech can be heard.")
        threshold = transcript.prompt.grammar.min_correct_words
        return CueResult.from_score(transcript.correct_word_count, threshold, "the grammar's size")
