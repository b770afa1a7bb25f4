"""The synchrony measures, by method name."""

import json
from collections.abc import Callable
from functools import cache, partial

from talkproof.exceptions import SetupError
from talkproof.extras import import_optional_module
from talkproof.models.runtime import read_bundled_file
from talkproof.pad.sync import eveno
from talkproof.pad.sync.learned import load_learned_measure
from talkproof.pad.sync.measure import SyncMeasure
from talkproof.pad.sync.subspaces import Subspace, compute_correlation, fit_cancor, fit_coia

DEFAULT_METHOD = "learned"
BASELINE_THRESHOLDS_FILE = "lab_synchrony.json"
"""Written by training, so that the baselines' names are known without the `baselines` extra."""


def _create_eveno_measure(fit: Subspace, score: eveno.CurveScore, threshold: float) -> SyncMeasure:
    features = eveno.extract_lpc, eveno.extract_lip_geometry
    return eveno.ShiftMeasure(*features, partial(compute_correlation, fit), score, threshold)


def _load_baseline_measure(name: str, threshold: float) -> SyncMeasure:
    module = import_optional_module("baselines", "baselines.synchrony")
    measure: SyncMeasure = module.load_measure(name, threshold)
    return measure


METHODS: dict[str, Callable[[], SyncMeasure]] = {
    DEFAULT_METHOD: load_learned_measure,
    # Each of these thresholds is its equal-error point on 110 GRID clips of the train split.
    "coia": partial(_create_eveno_measure, fit_coia, eveno.compute_liveness_score, 0.69),
    "cancor": partial(_create_eveno_measure, fit_cancor, eveno.compute_liveness_score, 0.46),
    "coia-zero": partial(_create_eveno_measure, fit_coia, eveno.get_zero_shift_score, 0.48),
    "cancor-zero": partial(_create_eveno_measure, fit_cancor, eveno.get_zero_shift_score, 0.69),
    **{
        name: partial(_load_baseline_measure, name, threshold)
        for name, threshold in json.loads(read_bundled_file(BASELINE_THRESHOLDS_FILE)).items()
    },
}


@cache
def load_sync_measure(method: str) -> SyncMeasure:
    """Return the measure named `method`. Raises SetupError if it is unknown or not installed."""
    if method not in METHODS:
        raise SetupError(f"There is no method named {method!r}. Choose from {', '.join(METHODS)}.")
    return METHODS[method]()
