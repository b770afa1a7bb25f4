"""The Python API for enrollment, verification and identification."""

import os
from collections.abc import Callable, Iterable
from dataclasses import asdict, replace
from typing import Any, Self

from talkproof.challenge.grammar import DEFAULT_GRAMMAR, Grammar
from talkproof.challenge.language import load_recognizer, normalize_language, select_grammar
from talkproof.challenge.phrase_verification import Prompt
from talkproof.config import load_settings
from talkproof.exceptions import PersonExistsError, Reason, SetupError
from talkproof.identity.registry import MODALITIES, MatcherConfig, Matchers
from talkproof.media.recording import Source
from talkproof.pipeline.enrollment import create_enrollment, extract_enrollment_features
from talkproof.pipeline.identification import identify_speaker
from talkproof.pipeline.scoring import DetailedResult, PipelineConfig
from talkproof.pipeline.verification import VerificationRequest, verify_recording
from talkproof.results import Enrollment, IdentifyResult, ScoredResult, Verdict, VerifyResult
from talkproof.storage.repositories.challenges import Challenge, ChallengeRules
from talkproof.storage.repositories.people import Person, normalize_name
from talkproof.storage.store import Store


class Verifier:
    """Enrolls and verifies people. It is thread-safe, and a context manager.

    Args:
        home: The directory of the SQLite database and the key. Defaults to TALKPROOF_HOME.
        database_url: A PostgreSQL URL. Without `home`, defaults to TALKPROOF_DATABASE_URL.
        matchers: "default", "builtin" or a Matchers, for new enrollments. A person is always
            verified with the matchers that enrolled them.
        grammar: The grammar of English prompts. Defaults to TALKPROOF_GRAMMAR, or a built-in one.
        rules: The challenge lifetime and the lock-out.
        prompt_source: For tests only: returns a phrase of `grammar`, or for another language
            eight numerals, in place of a random one.

    Raises:
        SetupError: A setting is invalid, or the store cannot be opened.
    """

    def __init__(
        self,
        home: str | os.PathLike[str] | None = None,
        *,
        database_url: str | None = None,
        matchers: Matchers | str = "default",
        grammar: Grammar | None = None,
        rules: ChallengeRules | None = None,
        prompt_source: Callable[[], str] | None = None,
    ) -> None:
        self.settings = load_settings(home, database_url)
        self.matchers, self._prompt_source = Matchers.from_choice(matchers), prompt_source
        path = self.settings.grammar_path
        self.grammar = grammar or (Grammar.read(path) if path else DEFAULT_GRAMMAR)
        self.store = Store(self.settings, rules)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Close the store's connections."""
        self.store.close()

    def enroll(
        self,
        person: str,
        clips: Iterable[Source],
        *,
        matchers: Matchers | str | None = None,
        replace: bool = False,
    ) -> Enrollment:
        """Enroll `person` from those of `clips` that are live and show one person.

        Args:
            person: A name or id of up to 200 characters.
            clips: Paths, file contents or binary file objects.
            matchers: Overrides the verifier's matchers.
            replace: Replace an existing enrollment, if any new clip passes.

        Returns:
            A result for each clip. Nothing is stored unless one passed.

        Raises:
            SetupError: The name is invalid or enrolled, or a model or the key is not available.
            TypeError: `clips` is a single clip.
        """
        if isinstance(clips, str | bytes | os.PathLike) or hasattr(clips, "read"):
            raise TypeError("`clips` must be a list, even of one clip.")
        person, config = normalize_name(person), self.create_matcher_config(matchers)
        self.store.people.check_key()
        if not replace and self.store.people.find_person(person):
            raise PersonExistsError(person)
        for modality in MODALITIES:
            config.get_matcher(modality)  # a missing model should fail before any decoding
        pipeline_config = self.create_pipeline_config()
        features = [extract_enrollment_features(c, person, config, pipeline_config) for c in clips]
        results, templates = create_enrollment(features, config)
        if templates:
            self.store.people.add_person(person, templates, replace=replace)
        else:
            reasons = [result.reason for result in results]
            self.store.audit.add_entry("enroll", person, "refused", reasons=reasons)
        return Enrollment(person, results)

    def challenge(self, person: str, language: str | None = None) -> Challenge:
        """Issue a random prompt for one attempt by `person`.

        Args:
            person: An enrolled person.
            language: A tag such as "pl" or "pt-BR". Outside English, the default, the prompt is
                eight numerals, and the first call downloads and loads their recognizer.

        Returns:
            The challenge, with its `id`, `prompt`, `expires_at` and `language`.

        Raises:
            LockedOut: Too many recent challenges were not passed.
            SetupError: The person is not enrolled, the language is not offered, or its recognizer
                is not available.
        """
        person, language = normalize_name(person), normalize_language(language)
        self.store.people.check_key()
        self.store.people.get_person(person)  # an unknown name should fail before any download
        prompt = self.generate_prompt(language)
        return self.store.challenges.issue_challenge(person, prompt, language=language)

    def verify(
        self, person: str, clip: Source, *, challenge: str | None = None, no_prompt: bool = False
    ) -> VerifyResult:
        """Test whether `clip` shows `person`, live, saying the challenge's prompt.

        Args:
            person: The claimed identity.
            clip: A path, a file's contents, or a binary file object.
            challenge: A challenge's id. This call consumes it, whatever the verdict.
            no_prompt: Use no challenge, for stored footage. A replayed video then passes.

        Returns:
            The verdict `accept` or `reject`, or `inconclusive` if the clip cannot be scored.

        Raises:
            SetupError: The person is not enrolled, their matcher is not available, or not exactly
                one of `challenge` and `no_prompt` is given.
        """
        if (challenge is None) != no_prompt:
            raise SetupError("Give exactly one of `challenge` and `no_prompt`.")
        return self.verify_in_detail(person, clip, challenge).result

    def identify(self, clip: Source) -> IdentifyResult:
        """Search everyone enrolled for the speaker. There is no prompt, so a replay matches too.

        Returns:
            The verdict `match`, `no_match` or `inconclusive`, and up to five candidates.

        Raises:
            SetupError: The key is not available, or no enrolled person's matcher is.
        """
        configs = self.create_matcher_config(), self.create_pipeline_config()
        result = identify_speaker(clip, self.store.people, *configs)
        self._log_result("identify", result.person, result)
        return result

    def people(self) -> list[Person]:
        """Return everyone enrolled, sorted by name."""
        return self.store.people.list_people()

    def export(self, person: str) -> dict[str, Any]:
        """Return the record, decrypted templates, challenges, links and audit entries of `person`.

        Raises:
            SetupError: The person is not enrolled, or the key is not available.
        """
        record = self.store.people.get_person(person)
        templates = self.store.people.get_templates(record.name)
        self.store.audit.add_entry("export", record.name, "exported")
        return asdict(record) | {
            "templates": {name: template.values.tolist() for name, template in templates.items()},
            "challenges": self.store.challenges.export_challenges(record.name),
            "links": self.store.links.export_links(record.name),
            "audit": [asdict(entry) for entry in self.store.audit.list_entries(record.name)],
        }

    def delete(self, person: str) -> None:
        """Erase the templates, challenges and links of `person`. Raises SetupError if unknown."""
        self.store.people.delete_person(person)

    def verify_in_detail(
        self, person: str, clip: Source, challenge_id: str | None
    ) -> DetailedResult[VerifyResult]:
        """As `verify`, with the measurements that a report plots. None means no prompt."""
        request = self.begin_attempt(person, challenge_id)
        detailed_result = verify_recording(clip, request)
        return replace(detailed_result, result=self.end_attempt(request, detailed_result.result))

    def prepare_language(self, language: str) -> Grammar:
        """Load the recognizer of `language`, and return its grammar."""
        load_recognizer(grammar := select_grammar(language, self.grammar), language)
        return grammar

    def generate_prompt(self, language: str) -> str:
        grammar = self.prepare_language(language)  # never issue a prompt that cannot be recognized
        return (self._prompt_source or grammar.generate_phrase)()

    def create_prompt(self, text: str, language: str) -> Prompt:
        return Prompt(text, select_grammar(language, self.grammar), language)

    def begin_attempt(self, person: str, challenge_id: str | None) -> VerificationRequest:
        """Consume the challenge before the recording is read, so that a crash cannot restore it."""
        person, config = normalize_name(person), self.create_matcher_config()
        templates = self.store.people.get_templates(person)
        config.create_references(templates)  # a missing model must not consume the challenge
        challenge = prompt = None
        if challenge_id is not None:
            if language := self.store.challenges.find_open_language(challenge_id, person):
                self.prepare_language(language)
            challenge = self.store.challenges.consume_challenge(challenge_id, person)
        if isinstance(challenge, Challenge):
            prompt = self.create_prompt(challenge.prompt, challenge.language)
            if prompt.text not in prompt.grammar:
                raise SetupError(
                    "The challenge's prompt is not a phrase of this verifier's grammar."
                )
        pipeline_config = self.create_pipeline_config()
        return VerificationRequest(person, templates, config, pipeline_config, prompt, challenge)

    def end_attempt(self, request: VerificationRequest, result: VerifyResult) -> VerifyResult:
        """Log the result and return it, unless it accepts an enrollment that no longer exists."""
        challenge = request.challenge if isinstance(request.challenge, Challenge) else None
        with self.store.database.transaction():
            people = self.store.people
            if result.accepted and not people.lock_enrollment(request.person, request.templates):
                result = replace(
                    result,
                    verdict=Verdict.INCONCLUSIVE,
                    reason=Reason.ENROLLMENT_CHANGED,
                    message="The enrollment was replaced or deleted during the attempt.",
                )
            self._log_result("verify", request.person, result, challenge=challenge and challenge.id)
            if challenge and result.accepted:
                self.store.challenges.mark_passed(challenge)
        return result

    def create_matcher_config(self, matchers: Matchers | str | None = None) -> MatcherConfig:
        choice, thresholds = matchers or self.matchers, self.store.thresholds.get_thresholds()
        return MatcherConfig(Matchers.from_choice(choice), self.settings.model_paths, thresholds)

    def create_pipeline_config(self) -> PipelineConfig:
        return PipelineConfig.for_verification(self.settings)

    def _log_result(
        self, action: str, person: str | None, result: ScoredResult, **details: object
    ) -> None:
        scores = {name: cue.score for name, cue in result.cues.items()}
        self.store.audit.add_entry(
            action, person, result.verdict, reason=result.reason, scores=scores, **details
        )
