from importlib import import_module
from importlib.util import find_spec

import numpy as np
import pytest
from scipy.signal import lfilter

from talkproof.audio.vad import detect_speech
from talkproof.challenge.phrase_verification import Prompt, transcribe_response
from talkproof.evaluation.donors import DonorSelector
from talkproof.evaluation.manifest import read_manifest, read_word_timings
from talkproof.exceptions import AcquisitionError, Reason
from talkproof.identity.gmm_ubm import compute_mfcc
from talkproof.identity.registry import MatcherConfig, Matchers
from talkproof.media.recording import decode_audio
from talkproof.media.timeline import SAMPLE_RATE
from tests.helpers import GRID, OWNER, get_sentence, require_resource

IMPOSTOR_SPEAKER = "grid-s1"
SILENCE = np.zeros(SAMPLE_RATE, np.float32)
UNVOICED = np.concatenate([SILENCE, np.random.default_rng(0).normal(0, 0.1, 8000), SILENCE])
UNVOICED += np.random.default_rng(1).normal(0, 1e-3, len(UNVOICED))


@pytest.fixture(scope="module", autouse=True)
def conversion():
    """The module under test, imported late so that this file is collected without pyworld."""
    require_resource(find_spec("pyworld"), "pyworld, from the `lab` extra")
    return import_module("talkproof.baselines.conversion")


@pytest.fixture(scope="module")
def clips(grid):
    return read_manifest(grid.parent / "manifest.csv")


@pytest.fixture(scope="module")
def pairs(grid, clips):
    """One clip of the client, paired with four splices of the impostor."""
    timings = read_word_timings(grid.parent / "manifest.csv")
    speakers = {clip.path: clip.speaker for clip in clips if clip.speaker == IMPOSTOR_SPEAKER}
    selector = DonorSelector({}, timings, speakers)
    clip = next(clip for clip in clips if clip.path == (grid / OWNER[0]).resolve())
    client_audio = decode_audio(clip.path)
    donors = selector.select_same_sentence(clip, np.random.default_rng(0))
    return [(donor.load_speech().samples, client_audio) for donor in donors]


@pytest.fixture(scope="module")
def converter(conversion, pairs):
    return conversion.VoiceConverter.fit(pairs)


@pytest.fixture(scope="module")
def attacks(clips, converter):
    """The impostor's (sentence, original audio, converted audio)."""
    paths = [clip.path for clip in clips if clip.speaker == IMPOSTOR_SPEAKER][::60]
    return [(get_sentence(p), a := decode_audio(p), converter.convert_audio(a)) for p in paths]


def test_one_client_clip_raises_voice_score(grid, attacks):
    matcher = MatcherConfig(Matchers.from_choice("gmm-ubm")).get_matcher("voice")
    template = matcher.enroll([compute_mfcc(decode_audio(grid / clip)) for clip in OWNER[1:4]])
    for _, *signals in attacks:
        before, after = (matcher.compare(template[None], compute_mfcc(s))[0] for s in signals)
        assert after > before + matcher.spread


def test_converted_f0_matches_client(conversion, pairs, attacks):
    def compute_median_f0(audio):
        f0, _ = conversion.pyworld.dio(audio.astype(float), SAMPLE_RATE)
        return np.median(f0[f0 > 0])

    _, originals, converted = zip(*attacks, strict=True)
    expected = compute_median_f0(pairs[0][1])
    assert compute_median_f0(np.concatenate(originals)) < 0.7 * expected
    assert compute_median_f0(np.concatenate(converted)) == pytest.approx(expected, rel=0.1)


def test_conversion_preserves_words_and_timing(attacks):
    correct_counts = []
    for sentence, original, converted in attacks:
        assert (converted.shape, converted.dtype) == (original.shape, np.float32)
        before, after = detect_speech(original), detect_speech(converted)
        assert np.corrcoef(before.energy_db, after.energy_db)[0, 1] > 0.95
        correct_counts.append(transcribe_response(after, Prompt(sentence, GRID)).correct_word_count)
    assert np.mean(correct_counts) >= 4.5


def test_conversion_is_deterministic_and_does_not_clip(conversion, pairs, attacks):
    _, original, converted = attacks[0]
    refitted = conversion.VoiceConverter.fit(pairs)
    assert np.array_equal(refitted.convert_audio(original), converted)
    assert 0.5 < np.abs(refitted.convert_audio(np.clip(20 * original, -1, 1))).max() < 1


def test_fit_recovers_known_filter_despite_silence_padding(conversion, attacks):
    def apply_low_pass(audio):
        return lfilter([0.2], [1, -0.8], audio)

    def compute_mean_spectrum(audio):
        power = detect_speech(audio).mel_power
        loudest = power.sum(axis=1).argsort()[-60:]  # the vocoder alters the background noise
        log_power = np.log(power[loudest]).mean(axis=0)
        return log_power - log_power.mean()

    training_audio, test_audio = attacks[0][1], attacks[1][1]
    padded = np.pad(apply_low_pass(training_audio), (30 * SAMPLE_RATE, 777))
    converted = conversion.VoiceConverter.fit([(training_audio, padded)]).convert_audio(test_audio)
    expected = compute_mean_spectrum(apply_low_pass(test_audio))
    before, after = (np.std(compute_mean_spectrum(a) - expected) for a in (test_audio, converted))
    assert after < before / 2


@pytest.mark.parametrize(
    ("audio", "message"),
    [
        (SILENCE, "no speech"),
        (SILENCE[:0], "no speech"),
        (UNVOICED, "no speech"),
        (SILENCE * np.nan, "finite"),
        (np.column_stack([SILENCE, SILENCE]), "mono"),
    ],
)
def test_invalid_audio_is_rejected(conversion, pairs, converter, audio, message):
    with pytest.raises(AcquisitionError, match=f"client's .*{message}"):
        conversion.VoiceConverter.fit([(pairs[0][0], audio)])
    with pytest.raises(AcquisitionError, match=f"impostor's .*{message}"):
        converter.convert_audio(audio)


def test_long_audio_and_empty_pairs_are_rejected(conversion, pairs, converter):
    long_audio = np.tile(pairs[0][1], 45)
    with pytest.raises(AcquisitionError, match="at most 20 s") as error:
        conversion.VoiceConverter.fit([(long_audio, long_audio)])
    assert error.value.reason is Reason.TOO_LARGE
    with pytest.raises(AcquisitionError, match="At most 120 s"):
        converter.convert_audio(long_audio)
    with pytest.raises(AcquisitionError, match="At least one pair"):
        conversion.VoiceConverter.fit([])
