"""Draw the README's figure from the demo clip. The figure contains no face."""

import base64
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from talkproof.attacks.demo import create_replay_attacks
from talkproof.face.landmarks import compute_lip_opening
from talkproof.media.timeline import FPS
from talkproof.models.catalog import SAMPLE_CLIP
from talkproof.pipeline.liveness import evaluate_liveness
from talkproof.pipeline.scoring import PipelineConfig
from talkproof.reporting.drawing import AMBER, BLUE, INK, RED, create_axes, render_svg

_OUTPUT_PATH = Path("docs/picture.svg")
_GREEN = "#12602f"


def create_figure() -> Figure:
    clip, figure = SAMPLE_CLIP.fetch_file(), Figure(figsize=(9, 3.3))
    attacks = create_replay_attacks(clip)
    videos = {
        "A real clip": clip,
        "Dubbed": attacks["mismatched sound"],
        "Sound moved": attacks["sound 600 ms late"],
    }
    results = {title: evaluate_liveness(video, PipelineConfig()) for title, video in videos.items()}
    track = results["A real clip"].selection.main_speaker.track
    opening = compute_lip_opening(track.points[:])
    for row, (title, detailed) in enumerate(results.items()):
        result, selection = detailed.result, detailed.selection
        bottom, is_last = 0.67 - 0.26 * row, row == len(results) - 1
        left = create_axes(figure, (0.17, bottom, 0.47, 0.22), "Time (s)" * is_last, "")
        right = create_axes(figure, (0.68, bottom, 0.3, 0.22), "Sound's delay (ms)" * is_last, "")
        energy_db = selection.speech.energy_db
        loudness = (1 + (energy_db - energy_db.max()) / 40).clip(0)
        time_s = np.arange(len(loudness)) / FPS
        left.fill_between(time_s, loudness, color=AMBER, alpha=0.5, lw=0)
        left.plot(time_s[track.span], (opening - opening.min()) / np.ptp(opening), color=BLUE)
        left.set(yticks=[], xlim=(0, time_s[-1]), ylim=(0, 1.05))
        curve = selection.main_speaker.comparison.compute_shift_curve()
        right.axvspan(*curve.accepted_ms, color=BLUE, alpha=0.1, lw=0)
        right.plot(curve.offsets_ms, curve.values, color=INK)
        right.set(yticks=[], xlim=(-1000, 1000), ylim=(-4, 2))
        for axes in (left, right):
            axes.tick_params(labelbottom=is_last)
        figure.text(0.015, bottom + 0.13, title, color=INK, size=11)
        verdict, color = result.reason or result.verdict, _GREEN if result.passed else RED
        figure.text(0.015, bottom + 0.04, verdict, color=color, size=12, weight="bold")
    figure.text(0.17, 0.93, "Lip opening (blue) and loudness (amber)", color=INK, size=11)
    figure.text(0.68, 0.93, "How well the voice fits the lips", color=INK, size=11)
    return figure


def main() -> None:
    data_url = render_svg(create_figure())
    _OUTPUT_PATH.write_bytes(base64.b64decode(data_url.partition(",")[2]))


if __name__ == "__main__":
    main()
