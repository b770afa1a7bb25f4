"""One-to-many identification among everyone who is enrolled."""

import logging
import math
from contextlib import suppress
from dataclasses import replace
from functools import cache

import numpy as np

from talkproof.exceptions import Reason, SetupError, UnknownPersonError
from talkproof.identity.matcher import Threshold
from talkproof.identity.registry import MatcherConfig
from talkproof.identity.sampling import SpeakerSamples
from talkproof.identity.scoring import Probe, Reference, extract_probe
from talkproof.media.recording import Source
from talkproof.pipeline.decision import Decision, make_decision
from talkproof.pipeline.scoring import PipelineConfig, run_pipeline
from talkproof.results import Candidate, CueResult, IdentifyResult, Verdict
from talkproof.storage.repositories.people import PersonRepository

_MAX_CANDIDATES = 5
_BASE_Z_SCORE = 3.1  # a false match rate of 0.1%
_logger = logging.getLogger(__name__)


def compute_gallery_threshold_offset(gallery_size: int) -> float:
    """Return the threshold increase, in impostor deviations, that keeps the false match rate of a
    search equal to that of one comparison. It assumes that impostor scores have a normal tail."""
    return math.sqrt(_BASE_Z_SCORE**2 + 2 * math.log(gallery_size)) - _BASE_Z_SCORE


def identify_speaker(
    source: Source, people: PersonRepository, matcher_config: MatcherConfig, config: PipelineConfig
) -> IdentifyResult:
    """Shortlist by face, and match the one candidate who passes on both face and voice."""
    people.check_key()
    output = run_pipeline(source, config)
    candidates: list[Candidate] = []
    matches: list[str] = []
    if output.decision.passed and output.presentation:
        samples = output.presentation.get_samples()
        candidates, is_complete = _rank_candidates(samples, people, matcher_config)
        matches = [c.person for c in candidates if make_decision((), c.cues).passed]
        output = replace(output, decision=_decide_search(len(matches), is_complete))
    return IdentifyResult(
        **output.to_fields(Verdict.MATCH, Verdict.NO_MATCH),
        person=matches[0] if output.decision.passed else None,
        candidates=candidates[:_MAX_CANDIDATES],
    )


def _decide_search(match_count: int, is_complete: bool) -> Decision:
    if match_count == 1:
        return Decision(True, None, "The face and the voice are this person's.")
    if match_count > 1:
        message = "More than one enrolled person fits. Verify against one name instead."
        return Decision(None, Reason.AMBIGUOUS, message)
    if not is_complete:
        message = "No one matched, but some people were skipped: their matcher is not available."
        return Decision(None, Reason.MATCHER_UNAVAILABLE, message)
    return Decision(False, Reason.UNKNOWN_PERSON, "This is no one who is enrolled.")


def _rank_candidates(
    samples: SpeakerSamples, people: PersonRepository, config: MatcherConfig
) -> tuple[list[Candidate], bool]:
    """Return the candidates by descending face margin, and whether no one had to be skipped."""
    errors: list[SetupError] = []

    @cache
    def get_probe(modality: str, model: str) -> Probe | None:
        try:
            return extract_probe(modality, config.get_template_matcher(modality, model), samples)
        except SetupError as error:
            _logger.warning("Skipping the people enrolled with %r: %s", model, error)
            errors.append(error)
            return None

    def score_voice(name: str) -> CueResult | None:
        with suppress(UnknownPersonError):  # deleted during the search
            template = people.get_templates(name)["voice"]
            if voice := get_probe("voice", template.model):
                threshold = config.get_threshold(voice.matcher)
                return Reference(voice.matcher, template.values, threshold).score_probe(voice)
        return None

    galleries, ranked = people.get_galleries(), []
    size = sum(len(gallery.names) for gallery in galleries.values())
    for model, gallery in galleries.items():
        if (face := get_probe("face", model)) is None:
            continue
        base, spread = config.get_threshold(face.matcher), face.matcher.spread
        value = base.value + spread * compute_gallery_threshold_offset(size)
        threshold = Threshold(value, f"{base.source}, raised for {size} people")
        scores = face.matcher.compare(gallery.values, face.features)
        for row in np.argsort(-scores)[:_MAX_CANDIDATES]:
            if (voice_cue := score_voice(name := gallery.names[row])) is not None:
                cue = Reference(face.matcher, gallery.values[row], threshold).score_probe(face)
                candidate = Candidate(name, cue.score, {"face": cue, "voice": voice_cue})
                ranked.append(((cue.score - value) / spread, candidate))
    if errors and not ranked:
        raise errors[0]
    return [candidate for _, candidate in sorted(ranked, key=lambda pair: -pair[0])], not errors
