"""Concatenate the training clips into tensors, so that batches are drawn on the device."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from talkproof.audio.features import HOPS_PER_FRAME
from talkproof.evaluation.csv_io import read_csv
from talkproof.media.timeline import FPS
from talkproof.types import IntArray
from training.sync_data import TrackedClip, find_other_takes

PHONE_CLASS_COUNT, UNKNOWN_PHONE = 40, -1
PhoneTimings = dict[str, list[tuple[int, float, float]]]
"""Each phone's class, start and end in seconds, by clip name. Class 0 is silence."""


@dataclass(frozen=True)
class SyncDataset:
    mouths: Tensor
    """One row per frame, as have the next four."""
    visible: Tensor
    active: Tensor
    near_speech: Tensor
    clip_indices: Tensor
    mel: Tensor
    """One row per hop, as has `phones`."""
    phones: Tensor
    starts: Tensor
    """One row per clip, as have the rest. Times are in frames."""
    frame_counts: Tensor
    offsets: Tensor
    speech_spans: Tensor
    other_take_indices: Tensor


def create_dataset(
    clips: list[TrackedClip], offsets: list[float], timings: PhoneTimings, device: torch.device
) -> SyncDataset:
    """`offsets` has each clip's audio delay in frames."""
    active = [c.speech.active[c.track.span] for c in clips]
    hops = [slice(*(HOPS_PER_FRAME * i for i in (c.track.start, c.track.span.stop))) for c in clips]
    frame_counts = np.array([len(mask) for mask in active])
    pairs = list(zip(clips, hops, strict=True))
    arrays = {
        "mouths": np.concatenate([c.track.mouths for c in clips]),
        "visible": np.concatenate([c.track.visible for c in clips]),
        "active": np.concatenate(active),
        "near_speech": np.concatenate([np.convolve(m, np.ones(5), "same") > 0 for m in active]),
        "clip_indices": np.repeat(np.arange(len(clips)), frame_counts),
        "mel": np.concatenate([c.speech.mel_power[s] / c.speech.mel_power.max() for c, s in pairs]),
        "phones": np.concatenate([_label_phones(c, timings)[s] for c, s in pairs]),
        "starts": frame_counts.cumsum() - frame_counts,
        "frame_counts": frame_counts,
        "offsets": np.array(offsets, np.float32),
        "speech_spans": np.float32([np.flatnonzero(m)[[0, -1]] + [-0.5, 0.5] for m in active]),
        "other_take_indices": np.array(find_other_takes(clips)),
    }
    return SyncDataset(**{name: torch.from_numpy(a).to(device) for name, a in arrays.items()})


def compute_frame_weights(
    dataset: SyncDataset, clips: list[TrackedClip], source_shares: Mapping[str, float]
) -> Tensor:
    """Return each frame's sampling weight. A speaker's total is the root of their speech frames."""
    speech_frame_counts = Counter[str]()
    for tracked in clips:
        speech_frame_counts[tracked.clip.speaker] += int(tracked.speech.active.sum())
    clip_weights = torch.tensor([speech_frame_counts[c.clip.speaker] ** -0.5 for c in clips])
    weights = clip_weights.double()[dataset.clip_indices] * dataset.active * dataset.visible
    for source in {tracked.source for tracked in clips}:
        in_source = torch.tensor([c.source == source for c in clips])[dataset.clip_indices]
        weights[in_source] *= source_shares[source] / weights[in_source].sum()
    return weights / weights.sum()


def read_phone_timings(manifest_path: Path) -> PhoneTimings:
    """Read every `*phones.csv` in the manifest's directory."""
    files = sorted(manifest_path.parent.glob("*phones.csv"))
    rows = [
        r.cells for file in files for r in read_csv(file, ["path", "phone", "start_s", "end_s"])
    ]
    classes = {name: i for i, name in enumerate(sorted({row["phone"] for row in rows}), start=1)}
    if len(classes) >= PHONE_CLASS_COUNT:
        raise ValueError(f"Found {len(classes)} phones; {PHONE_CLASS_COUNT=} includes silence.")
    timings: PhoneTimings = {}
    for row in rows:
        phone = classes[row["phone"]], float(row["start_s"]), float(row["end_s"])
        timings.setdefault(row["path"], []).append(phone)
    return timings


def _label_phones(tracked: TrackedClip, timings: PhoneTimings) -> IntArray:
    phones, hop_rate = timings.get(tracked.clip.name, []), HOPS_PER_FRAME * FPS
    labels = np.full(len(tracked.speech.mel_power), 0 if phones else UNKNOWN_PHONE)
    for phone_class, start_s, end_s in phones:
        labels[round(start_s * hop_rate) : round(end_s * hop_rate)] = phone_class
    return labels
