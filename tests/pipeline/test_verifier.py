"""Whole decisions on real clips, with the built-in matchers."""

import csv
import json
from dataclasses import dataclass
from unittest import mock

import numpy as np
import pytest

from talkproof import ChallengeRules, Grammar, LockedOut, Matchers, SetupError, Verifier
from talkproof.attacks.audio import dub_speech
from talkproof.attacks.splicing import splice_clips
from talkproof.audio.asr import Word
from talkproof.audio.vad import detect_speech
from talkproof.challenge.phrase_verification import Transcript
from talkproof.identity.matcher import Template
from talkproof.media.timeline import find_runs
from talkproof.pad.sync.learned import LearnedMeasure
from talkproof.pipeline.identification import compute_gallery_threshold_offset
from talkproof.pipeline.verification import verify_recording
from talkproof.storage.repositories.links import LinkConfig
from tests.helpers import (
    GRID,
    IMPOSTOR,
    OWNER,
    concatenate_clips,
    decode_clip,
    encode_clip,
    get_sentence,
    run_command,
)

PROBE = OWNER[-1]
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def templates_by_name(grid, tmp_path_factory):
    with Verifier(tmp_path_factory.mktemp("home"), matchers="builtin") as verifier:
        verifier.enroll("ada", [grid / clip for clip in OWNER[:5]])
        verifier.enroll("bob", sorted((grid / "s1").iterdir())[:6])
        return {name: verifier.store.people.get_templates(name) for name in ("ada", "bob")}


@pytest.fixture
def verifier(templates_by_name):
    with Verifier(matchers="builtin", grammar=GRID) as verifier:
        for name, templates in templates_by_name.items():
            verifier.store.people.add_person(name, templates)
        yield verifier


def verify_with_prompt(verifier, person, clip, sentence):
    return verifier.verify(
        person, clip, challenge=verifier.store.challenges.issue_challenge(person, sentence).id
    )


def get_failed_cues(result):
    return {name for name, cue in result.cues.items() if not cue.passed}


def test_owner_is_accepted_once(verifier, grid):
    challenge = verifier.store.challenges.issue_challenge("ada", get_sentence(PROBE)).id
    result = verifier.verify("ada", grid / PROBE, challenge=challenge)
    assert result.accepted and result.reason is None and result.fused_score > 0
    assert list(result.cues) == [
        "motion",
        "sync",
        "prompt",
        "continuity",
        "word_sync",
        "synthetic_face",
        "synthetic_voice",
        "face",
        "voice",
    ]
    again = verifier.verify("ada", grid / PROBE, challenge=challenge)
    assert (again.verdict, again.reason) == ("reject", "challenge_used")
    assert (again.cues, again.fused_score, again.offset_ms) == ({}, None, None)
    with pytest.raises(TypeError):
        bool(again)
    assert [entry.outcome for entry in verifier.store.audit.list_entries("ada")][:2] == [
        "reject",
        "accept",
    ]


def test_challenge_or_no_prompt_is_required(verifier, grid):
    for arguments in ({}, {"challenge": "abc", "no_prompt": True}):
        with pytest.raises(SetupError, match="no_prompt"):
            verifier.verify("ada", grid / PROBE, **arguments)
    for challenge in ("", verifier.challenge("bob").id):
        assert (
            verifier.verify("ada", grid / PROBE, challenge=challenge).reason == "challenge_unknown"
        )


def test_unreadable_recordings_consume_challenges_and_lock_out(verifier):
    for _ in range(5):
        assert (
            verifier.verify("ada", b"", challenge=verifier.challenge("ada").id).verdict
            == "inconclusive"
        )
    with pytest.raises(LockedOut):
        verifier.challenge("ada")


def test_replayed_video_fails_only_the_prompt(verifier, grid):
    result = verify_with_prompt(verifier, "ada", grid / PROBE, get_sentence(OWNER[1]))
    assert (result.reason, get_failed_cues(result)) == ("wrong_prompt", {"prompt"})


def test_impostor_who_says_the_prompt_is_rejected(verifier, grid):
    result = verify_with_prompt(verifier, "ada", grid / IMPOSTOR, get_sentence(IMPOSTOR))
    assert (result.verdict, get_failed_cues(result)) == ("reject", {"face", "voice"})


def test_matching_voice_does_not_compensate_for_wrong_face(verifier, templates_by_name, grid):
    verifier.store.people.add_person(
        "mix",
        {"face": templates_by_name["bob"]["face"], "voice": templates_by_name["ada"]["voice"]},
    )
    result = verifier.verify("mix", grid / OWNER[0], no_prompt=True)
    assert (result.reason, get_failed_cues(result)) == ("wrong_face", {"face"})


def test_victim_photo_beside_talking_attacker_is_rejected(verifier, grid):
    photo, (images, audio) = decode_clip(grid / PROBE)[0][0], decode_clip(grid / IMPOSTOR)
    result = verifier.verify(
        "ada", encode_clip([np.hstack([photo, i]) for i in images], audio), no_prompt=True
    )
    assert result.cues["sync"].passed and "face" in get_failed_cues(result)


def test_victim_followed_by_impostor_is_rejected(verifier, grid):
    images, audio = decode_clip(grid / PROBE)
    brief = images[20:45], audio[20 * 640 : 45 * 640]
    for victim in ([brief], [decode_clip(grid / clip) for clip in OWNER[:4]]):
        clip = encode_clip(*concatenate_clips([*victim, decode_clip(grid / IMPOSTOR)]))
        result = verifier.verify("ada", clip, no_prompt=True)
        assert result.verdict == "reject" and {"face", "voice"} <= get_failed_cues(result)


def test_victim_voice_followed_by_attacker_prompt_is_rejected(verifier, grid):
    images, audio = decode_clip(grid / PROBE)
    attacker = dub_speech(detect_speech(decode_clip(grid / IMPOSTOR)[1]), detect_speech(audio))
    clip = encode_clip(*concatenate_clips([(images, audio), (images, attacker)]))
    result = verify_with_prompt(verifier, "ada", clip, get_sentence(IMPOSTOR))
    assert result.verdict == "reject" and {"prompt", "voice"} <= get_failed_cues(result)


def test_words_missed_by_vad_are_scored():
    active = np.arange(100) >= 50
    restricted = Transcript(
        None, [Word("soft", 0.8, 1.6), Word("loud", 2, 3)], 0
    ).restrict_activity(active)
    assert find_runs(restricted) == [(20, 41), (50, 76)]


def test_reciting_several_prompts_fails_each(verifier, grid):
    clip_with_three_prompts = encode_clip(
        *concatenate_clips([decode_clip(grid / clip) for clip in OWNER[:3]])
    )
    for clip in OWNER[:3]:
        assert (
            verify_with_prompt(verifier, "ada", clip_with_three_prompts, get_sentence(clip))
            .cues["prompt"]
            .score
            == 0
        )


def test_spliced_owner_words_fail_continuity(verifier, shared):
    with (shared / "corpus" / "grid-s1-words.csv").open() as file:
        rows_by_word = {row["word"]: row for row in list(csv.DictReader(file))[::7]}
    sentence = "place white with x seven please"
    rows = [rows_by_word[word] for word in sentence.split()]
    spliced = splice_clips(
        [(shared / "corpus" / r["path"], float(r["start_s"]), float(r["end_s"])) for r in rows]
    )
    result = verify_with_prompt(verifier, "bob", spliced, sentence)
    assert result.cues["face"].passed and result.cues["prompt"].passed
    assert not result.accepted and "continuity" in get_failed_cues(result)


def test_enrollment_keeps_only_live_clips_of_one_person(verifier, grid, shared):
    clips = [grid / OWNER[0], shared / "media/dubbed.mp4", grid / IMPOSTOR, b"", grid / OWNER[1]]
    reasons = [clip.reason for clip in verifier.enroll("cy", clips).clips]
    assert reasons == [None, "mismatch", "different_people", "unreadable", None]
    pair = [grid / OWNER[0], grid / IMPOSTOR]
    for mixed in (pair, [encode_clip(*concatenate_clips([decode_clip(clip) for clip in pair]))]):
        assert {clip.reason for clip in verifier.enroll("di", mixed).clips} == {"different_people"}
    assert [person.name for person in verifier.people()] == ["ada", "bob", "cy"]


def test_failed_replacement_keeps_the_old_enrollment(verifier, grid):
    with pytest.raises(SetupError, match="already enrolled"):
        verifier.enroll("ada", [grid / IMPOSTOR])
    assert not verifier.enroll("ada", [b""], replace=True).passed
    assert verifier.verify("ada", grid / PROBE, no_prompt=True).accepted


def test_identify(verifier, templates_by_name, grid, shared):
    result = verifier.identify(grid / PROBE)
    assert (result.verdict, result.person) == ("match", "ada")
    assert [candidate.person for candidate in result.candidates] == ["ada", "bob"]
    assert (
        result.candidates[0].cues["face"].threshold
        > verifier.create_matcher_config().get_matcher("face").threshold
    )
    assert verifier.identify(grid / IMPOSTOR).verdict == "no_match"
    images, audio = decode_clip(grid / PROBE)
    photo = verifier.identify(encode_clip(images[:1] * len(images), audio))
    assert (photo.verdict, photo.reason, photo.candidates) == ("no_match", "still_face", [])
    verifier.store.people.add_person("twin", templates_by_name["ada"])
    assert verifier.identify(grid / PROBE).reason == "ambiguous"
    verifier.delete("twin")
    verifier.delete("ada")
    assert verifier.identify(grid / PROBE).person is None
    assert (
        0
        == compute_gallery_threshold_offset(1)
        < compute_gallery_threshold_offset(10)
        < compute_gallery_threshold_offset(100_000)
        < 3
    )


@dataclass
class MeanColorMatcher:
    name: str = "mean-color"
    threshold: float = -5
    spread: float = 10

    def describe(self, sample):
        return sample.portraits.mean(axis=(1, 2))

    def enroll(self, descriptions):
        return np.concatenate(descriptions).mean(axis=0)

    def compare(self, templates, description):
        return -np.linalg.norm(templates - description.mean(axis=0), axis=1)


def test_custom_matcher_and_no_cross_model_comparison(sample):
    with Verifier(matchers=Matchers(MeanColorMatcher(), "builtin")) as verifier_with_matcher:
        verifier_with_matcher.enroll("ada", [sample])
        assert (
            verifier_with_matcher.verify("ada", sample, no_prompt=True)
            .cues["face"]
            .threshold_source
            == "the matcher"
        )
        nan = Template("mean-color", np.full(3, np.nan))
        verifier_with_matcher.store.people.add_person(
            "nan", verifier_with_matcher.store.people.get_templates("ada") | {"face": nan}
        )
        assert verifier_with_matcher.verify("nan", sample, no_prompt=True).reason == "wrong_face"
    with Verifier(matchers="builtin") as other, pytest.raises(SetupError, match="mean-color"):
        other.verify("ada", sample, no_prompt=True)


def test_unusable_grammar_is_refused(verifier):
    with pytest.raises(SetupError, match="1000"):
        Grammar.parse("yes no\nup down")
    verifier.grammar = Grammar((*GRID.slots, ("zxqv",)))
    with pytest.raises(SetupError, match="zxqv"):
        verifier.challenge("ada")


def test_commands_from_enrollment_to_deletion(sample, tmp_path):
    def run_json_command(*arguments, exit_code):
        process = run_command(*arguments, "--json")
        assert process.returncode == exit_code, process.stderr
        return [json.loads(line) for line in process.stdout.splitlines()]

    passed, missing = run_json_command(
        "enroll", "ada", sample, "missing.mp4", "--matchers", "builtin", exit_code=3
    )
    assert (passed["person"], passed["reason"], missing["reason"]) == ("ada", None, "unreadable")
    assert run_json_command("verify", "ada", sample, exit_code=2) == []
    assert run_command("keys", "rotate").returncode == 0
    report = tmp_path / "report.html"
    stored = run_json_command(
        "verify", "ada", "missing.mp4", sample, "--no-prompt", "--report", report, exit_code=3
    )
    assert [result["verdict"] for result in stored] == ["inconclusive", "accept"]
    assert "Accepted" in report.read_text()
    (challenge,) = run_json_command("challenge", "ada", exit_code=0)
    twice = run_json_command(
        "verify", "ada", sample, sample, "--challenge", challenge["id"], exit_code=1
    )
    assert [result["reason"] for result in twice] == ["wrong_prompt", "challenge_used"]
    assert run_json_command("identify", sample, exit_code=0)[0]["person"] == "ada"
    assert (
        run_json_command("people", "show", "ada", exit_code=0)[0]["audit"][0]["action"]
        == "identify"
    )
    assert len(json.loads(run_command("people", "export", "ada").stdout)["templates"]["face"]) > 100
    assert run_command("people", "delete", "ada").returncode == 0
    assert run_json_command("people", "list", exit_code=0) == []
    assert run_json_command("challenge", "ada", exit_code=2) == []


def test_calibrate_sets_thresholds_or_reports_too_few_trials(verifier, grid, tmp_path):
    speakers = ("s1", "s2", "s4", "s29")
    rows = [f"{clip},{name}" for name in speakers for clip in sorted((grid / name).iterdir())[:3]]
    (tmp_path / "m.csv").write_text("\n".join(["path,speaker", *rows]))
    too_few = run_command("calibrate", tmp_path / "m.csv", "--matchers", "builtin")
    assert too_few.returncode == 3 and "needs 3000" in too_few.stderr
    assert not verifier.store.thresholds.get_thresholds()
    process = run_command("calibrate", tmp_path / "m.csv", "--matchers", "builtin", "--fmr", 0.1)
    assert process.stdout.count("3/36") == 2
    source = verifier.verify("ada", grid / PROBE, no_prompt=True).cues["voice"].threshold_source
    assert source == "calibrated for 10% false matches, on 36 trials"


@pytest.mark.parametrize("modality", ["face", "voice"])
def test_identify_skips_people_whose_matcher_is_unavailable(
    verifier, templates_by_name, grid, modality
):
    unavailable = {modality: Template("removed-model", np.ones(3))}
    verifier.store.people.add_person("cy", templates_by_name["bob"] | unavailable)
    assert verifier.identify(grid / PROBE).person == "ada"
    result = verifier.identify(grid / IMPOSTOR)
    assert (result.verdict, result.reason) == ("inconclusive", "matcher_unavailable")


def test_expired_challenge_returns_no_scores(grid, verifier):
    with Verifier(grammar=GRID, rules=ChallengeRules(lifetime_s=1e-6)) as expiring:
        result = expiring.verify("ada", grid / PROBE, challenge=expiring.challenge("ada").id)
    assert (result.reason, result.cues, result.fused_score) == ("challenge_expired", {}, None)


def test_prompt_source_sets_the_prompt(grid, verifier):
    with Verifier(grammar=GRID, prompt_source=lambda: get_sentence(PROBE)) as scripted:
        assert scripted.verify("ada", grid / PROBE, challenge=scripted.challenge("ada").id).accepted


def test_synchrony_is_computed_once_per_face(verifier, shared):
    original = LearnedMeasure.compare_streams
    with mock.patch.object(
        LearnedMeasure, "compare_streams", autospec=True, side_effect=original
    ) as spy:
        verifier.verify("ada", shared / "media" / "two-faces.mp4", no_prompt=True)
    assert spy.call_count == 2


@pytest.mark.parametrize("replacement", ["bob", None])
def test_attempt_does_not_pass_on_a_superseded_enrollment(
    verifier, templates_by_name, grid, replacement
):
    request, people = verifier.begin_attempt("ada", None), verifier.store.people
    result = verify_recording(grid / PROBE, request).result
    assert verifier.end_attempt(request, result).accepted
    if replacement:
        people.add_person("ada", templates_by_name[replacement], replace=True)
    else:
        people.delete_person("ada")
    assert verifier.end_attempt(request, result).reason == "enrollment_changed"
    assert verifier.store.audit.list_entries("ada")[0].outcome == "inconclusive"


def test_export_includes_challenges_and_links(verifier):
    challenge = verifier.challenge("ada")
    for person in ("ada", "bob"):
        verifier.store.links.create_link(person, LinkConfig("verify", person, None, 3, False), 60)
    exported = json.loads(run_command("people", "export", "ada").stdout)
    assert [record["prompt"] for record in exported["challenges"]] == [challenge.prompt]
    assert [record["config"]["reference"] for record in exported["links"]] == ["ada"]
