"""A capture link's lifecycle: issue prompts, score recordings, and redeem the verdict."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta

from talkproof.challenge.language import normalize_language
from talkproof.exceptions import AcquisitionError, LockedOut, PersonExistsError, Reason
from talkproof.pipeline import enrollment
from talkproof.pipeline.scoring import PipelineInput
from talkproof.pipeline.streaming import Capture
from talkproof.pipeline.verification import VerificationRequest, verify_recording
from talkproof.pipeline.verifier import Verifier
from talkproof.results import Result, Verdict, VerifyResult
from talkproof.service import commitments, schemas
from talkproof.service.capture_state import ENROLLMENT_CLIP_COUNT, create_capture_state, select_hint
from talkproof.service.enrollment_draft import decrypt_features, encrypt_features
from talkproof.service.errors import ApiError, ErrorCode
from talkproof.service.settings import Settings
from talkproof.service.upload_queue import UploadQueue
from talkproof.storage.database import utc_now
from talkproof.storage.repositories.links import Link, LinkConfig, PromptProgress

_MAX_ENROLLMENT_PROMPTS = 10
_READ_FIRST_EXTENSION_S = 30
CaptureInput = Capture | AcquisitionError
"""A complete capture, or the reason why it cannot be scored."""


@dataclass(frozen=True)
class Attempt:
    """A snapshot of a link and of the prompt that an upload answers."""

    token: str
    link: Link
    prompt: PromptProgress

    @property
    def affinity(self) -> int:
        """Selects the worker that has preprocessed the upload so far."""
        return int(self.prompt.id, 16)

    def is_current(self, link: Link) -> bool:
        """Return whether `link` still awaits this attempt. A newer prompt supersedes it."""
        return link.is_open and link.progress.scoring_prompt_id == self.prompt.id


class CaptureSessionService:
    """All state is in the store, so each request of a session may reach a different replica."""

    def __init__(self, verifier: Verifier, settings: Settings, queue: UploadQueue) -> None:
        self._verifier, self._settings, self._queue = verifier, settings, queue
        self._store, self._timeout_s = verifier.store, settings.attempt_timeout_s
        self.metrics = queue.metrics

    def create_challenge(
        self, request: schemas.ChallengeRequest, host: str
    ) -> schemas.CreatedChallengeResponse:
        """Create a link. Its URL starts with `public_url`, or else with `host`."""
        person, return_url = schemas.validate_name(request.person), str(request.return_url or "")
        language = normalize_language(request.language)
        config = LinkConfig(
            "verify",
            request.reference,
            return_url or None,
            request.attempts,
            request.replace,
            language,
            request.read_first,
        )
        if request.purpose == "verify":
            self._store.people.get_person(person)
        elif self._store.people.find_person(person) and not request.replace:
            raise PersonExistsError(person)
        else:
            config = replace(config, purpose="enroll", max_prompts=_MAX_ENROLLMENT_PROMPTS)
        self._verifier.prepare_language(language)  # the backend waits for a download, not the user
        link, token = self._store.links.create_link(person, config, self._settings.link_lifetime_s)
        origin = self._settings.public_url or f"http://{host.lower().removesuffix(':80')}"
        fields = dict(_create_challenge_response(link), capture_url=f"{origin}/capture#{token}")
        return schemas.CreatedChallengeResponse.model_validate(fields)

    def redeem_challenge(self, link_id: str) -> schemas.ChallengeResponse:
        with self._store.links.edit_link(link_id=link_id) as link:
            response = _create_challenge_response(link)
            if response.status == "complete":
                link.progress.status = "redeemed"
            return response

    def get_state(self, token: str) -> schemas.CaptureState:
        with self._store.links.edit_link(token=token) as link:
            return self._create_state(link)

    def issue_prompt(self, token: str) -> schemas.PromptResponse:
        """Issue a prompt, which invalidates any earlier prompt of the link."""
        self._queue.check_capacity()  # now, since a refusal after the recording would waste it
        # Another replica may have created the link. A download must not hold the link's lock.
        self._verifier.prepare_language(self.get_state(token).language)
        # The error is raised after the transaction, which it would otherwise roll back.
        error: Exception = ApiError(ErrorCode.LINK_CLOSED, "This link has had all its attempts.")
        with self._edit_open_link(token) as link:
            try:
                if link.progress.prompt_count < link.config.max_prompts:
                    return self._add_prompt(link)
            except LockedOut as lockout:
                error = lockout
                link.progress.result = _create_inconclusive_result(Reason.LOCKED_OUT, str(error))
            self._complete_link(link)
        raise error

    def reveal_words(self, token: str, prompt_id: str, start_index: int) -> schemas.PromptResponse:
        with self._edit_prompt(token, prompt_id) as (_, prompt):
            return commitments.reveal_part(prompt, start_index, utc_now().timestamp())

    def commit_chunks(self, token: str, prompt_id: str, request: schemas.CommitRequest) -> None:
        arrival_time_s = utc_now().timestamp()  # before any wait for the store
        with self._edit_prompt(token, prompt_id) as (_, prompt):
            commitments.add_commitments(prompt, request, arrival_time_s, self._settings)

    def begin_upload(self, token: str, prompt_id: str) -> Attempt:
        with self._edit_prompt(token, prompt_id) as (link, prompt):
            commitments.count_upload(prompt)
        return Attempt(token, link, prompt)

    def reload_attempt(self, attempt: Attempt) -> Attempt:
        with self._edit_prompt(attempt.token, attempt.prompt.id) as (link, prompt):
            return Attempt(attempt.token, link, prompt)

    def consume_prompt(self, attempt: Attempt) -> Attempt:
        """Consume the prompt atomically: of concurrent uploads to any replicas, one succeeds."""
        with self._edit_prompt(attempt.token, attempt.prompt.id) as (link, prompt):
            link.progress.prompt, link.progress.scoring_prompt_id = None, prompt.id
        return Attempt(attempt.token, link, prompt)

    def create_capture(self, attempt: Attempt, chunks: Sequence[bytes]) -> Capture:
        """Combine the chunks that have arrived with what the store knows about them."""
        config, prompt = attempt.link.config, attempt.prompt
        return Capture(
            prompt.id,
            self._verifier.create_prompt(prompt.text, config.language),
            tuple(chunks),
            [commitment.time_s for commitment in prompt.commitments],
            prompt.reveal_times_s,
            self._settings.commit_window_s + _READ_FIRST_EXTENSION_S * config.read_first,
        )

    def score_attempt(self, attempt: Attempt, recording: CaptureInput) -> schemas.CaptureState:
        """Score a consumed attempt and update its link. An exception costs the link no attempt."""
        handlers = {"enroll": self._enroll_person, "verify": self._verify_person}
        try:
            link, result = handlers[attempt.link.config.purpose](attempt, recording)
        except Exception:
            # The challenge stays consumed, so the lock-out still limits repeated errors.
            with self._store.links.edit_link(token=attempt.token) as link:
                if attempt.is_current(link):
                    link.progress.prompt_count -= 1
                    link.progress.scoring_prompt_id = None
            raise
        self.metrics.count_verdict(result)
        return self._create_state(link)

    def _create_state(self, link: Link) -> schemas.CaptureState:
        is_limited = link.config.purpose == "verify"
        lockout_s = self._store.challenges.get_lockout_s(link.person) if is_limited else 0
        return create_capture_state(link, lockout_s)

    def _add_prompt(self, link: Link) -> schemas.PromptResponse:
        language, lifetime_s = link.config.language, self._settings.prompt_lifetime_s
        text, prompt_id = self._verifier.generate_prompt(language), secrets.token_hex(16)
        if link.config.purpose == "verify":
            challenges = self._store.challenges
            prompt_id = challenges.issue_challenge(link.person, text, lifetime_s, language).id
        expires_at = utc_now() + timedelta(seconds=lifetime_s)
        # The link must not expire during an attempt.
        link.expires_at = max(link.expires_at, expires_at + timedelta(seconds=2 * self._timeout_s))
        link.progress.prompt_count += 1
        link.progress.scoring_prompt_id = link.progress.hint = None
        link.progress.prompt = prompt = PromptProgress(prompt_id, text, expires_at.timestamp())
        part_size = len(text.split()) if link.config.read_first else commitments.PART_SIZE
        return commitments.reveal_part(prompt, 0, utc_now().timestamp(), part_size)

    def _verify_person(self, attempt: Attempt, recording: CaptureInput) -> tuple[Link, Result]:
        request = self._verifier.begin_attempt(attempt.link.person, attempt.prompt.id)
        result = self._queue.run_in_worker(
            _compute_verify_result,
            recording,
            request,
            timeout_s=self._timeout_s,
            prompt=request.prompt,
            affinity=attempt.affinity,
        )
        with self._store.links.edit_link(token=attempt.token) as link:
            result = self._verifier.end_attempt(request, result)
            if attempt.is_current(link):
                self._record_result(link, result, is_final=result.accepted)
        return link, result

    def _enroll_person(self, attempt: Attempt, recording: CaptureInput) -> tuple[Link, Result]:
        person, config = attempt.link.person, self._verifier.create_matcher_config()
        prompt = self._verifier.create_prompt(attempt.prompt.text, attempt.link.config.language)
        args = person, config, self._verifier.create_pipeline_config(), prompt
        clip = self._queue.run_in_worker(
            enrollment.extract_enrollment_features,
            recording,
            *args,
            timeout_s=self._timeout_s,
            prompt=prompt,
            affinity=attempt.affinity,
        )
        result, templates = clip.result, None
        features = decrypt_features(attempt.link, attempt.token) + (
            [clip.features] if result.passed else []
        )
        if is_final := len(features) == ENROLLMENT_CLIP_COUNT:
            clips = [replace(clip, features=clip_features) for clip_features in features]
            results, templates = enrollment.create_enrollment(
                clips, config, min_clip_count=ENROLLMENT_CLIP_COUNT
            )
            result = next((other for other in results if not other.passed), result)
        with self._store.links.edit_link(token=attempt.token) as link:
            if attempt.is_current(link):
                link.progress.recording_count = len(features)
                link.encrypted_features = encrypt_features(link, attempt.token, features)
                if templates and self._store.people.find_person(person) and not link.config.replace:
                    reason = Reason.ALREADY_ENROLLED
                    text = "Someone was enrolled under this name while the link was open."
                    result = replace(result, verdict=Verdict.REFUSED, reason=reason, message=text)
                elif templates:
                    self._store.people.add_person(person, templates, replace=link.config.replace)
                if not result.passed:
                    audit_log = self._store.audit
                    audit_log.add_entry("enroll", person, result.verdict, reason=result.reason)
                self._record_result(link, result, is_final=is_final)
        return link, result

    @contextmanager
    def _edit_open_link(self, token: str) -> Iterator[Link]:
        with self._store.links.edit_link(token=token) as link:
            if not link.is_open:
                raise ApiError(ErrorCode.LINK_CLOSED, "This link is used or has expired.")
            yield link

    @contextmanager
    def _edit_prompt(self, token: str, prompt_id: str) -> Iterator[tuple[Link, PromptProgress]]:
        with self._edit_open_link(token) as link:
            prompt = link.progress.prompt
            # A prompt without reveal times was issued whole, by an earlier version.
            is_current = prompt and prompt.id == prompt_id and prompt.reveal_times_s
            if not (prompt and is_current and prompt.lapses_at > utc_now().timestamp()):
                raise ApiError(ErrorCode.PROMPT_SPENT, "That prompt is used or has expired.")
            yield link, prompt

    def _record_result(self, link: Link, result: Result, *, is_final: bool) -> None:
        link.progress.scoring_prompt_id, link.progress.hint = None, select_hint(result)
        # One passed clip must never become the verdict of an incomplete enrollment.
        if is_final or not result.passed:
            link.progress.result = result.to_dict()
        if is_final or link.progress.prompt_count >= link.config.max_prompts:
            self._complete_link(link)

    def _complete_link(self, link: Link) -> None:
        link.progress.status, link.progress.prompt, link.encrypted_features = "complete", None, None
        link.expires_at = utc_now() + timedelta(seconds=self._settings.verdict_lifetime_s)
        link.progress.result = link.progress.result or _create_inconclusive_result(
            Reason.CHALLENGE_EXPIRED, "No prompt was answered in time."
        )


def _compute_verify_result(source: PipelineInput, request: VerificationRequest) -> VerifyResult:
    """Drop the measurements in the worker, so that only the result is pickled."""
    return verify_recording(source, request).result


def _create_inconclusive_result(reason: Reason, message: str) -> dict[str, str]:
    return {"verdict": Verdict.INCONCLUSIVE, "reason": reason, "message": message}


def _create_challenge_response(link: Link) -> schemas.ChallengeResponse:
    status = link.progress.status
    fields = vars(link) | vars(link.config) | {"status": status}
    if link.is_expired and status != "redeemed":
        fields["status"] = "expired"
    elif status == "complete":
        fields = (link.progress.result or {}) | fields
    return schemas.ChallengeResponse.model_validate(fields)
