import numpy as np

from talkproof.media.recording import open_recording
from talkproof.pipeline.liveness import evaluate_liveness
from talkproof.pipeline.preprocessing import Preprocessor
from talkproof.pipeline.scoring import PipelineConfig


def test_interleaved_frames_and_audio_give_the_result_of_a_file(sample):
    preprocessor = Preprocessor()
    with open_recording(sample) as recording:
        frames = list(recording.decode_frames())
    for frame, samples in zip(frames, np.array_split(recording.audio, len(frames)), strict=True):
        preprocessor.add_frame(frame)
        preprocessor.add_audio(samples)
    actual = evaluate_liveness(preprocessor.finalize(), PipelineConfig()).result
    assert actual.passed and actual.cues == evaluate_liveness(sample, PipelineConfig()).result.cues


def test_no_input_is_inconclusive():
    result = evaluate_liveness(Preprocessor().finalize(), PipelineConfig()).result
    assert (result.verdict, result.reason) == ("inconclusive", "too_short")
