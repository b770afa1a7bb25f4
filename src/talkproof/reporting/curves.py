"""The plots of an evaluation: DET curves, score histograms and error curves."""

from collections.abc import Mapping
from statistics import NormalDist

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from talkproof.evaluation.metrics import compute_errors, list_thresholds
from talkproof.reporting import drawing
from talkproof.reporting.drawing import AMBER, BLUE, GREY, INK, RED, create_axes
from talkproof.types import FloatArray

_PERCENTS = [0.1, 0.5, 2, 5, 10, 20, 40, 60, 80]
_MAX_THRESHOLD_COUNT = 1000
_compute_probit = np.vectorize(lambda rate: NormalDist().inv_cdf(min(max(rate, 5e-4), 0.999)))


def plot_det_curves(
    systems: Mapping[str, tuple[FloatArray, FloatArray]], x_label: str, y_label: str
) -> str:
    """Draw one curve per (negatives, positives). Rates of zero are drawn along the edges."""
    figure = Figure(figsize=(9, 4.8))
    axes = create_axes(figure, (0.08, 0.11, 0.5, 0.86), f"{x_label} (%)", f"{y_label} (%)")
    colors, lines = matplotlib.color_sequences["tab10"], []
    for index, (negatives, positives) in enumerate(systems.values()):
        thresholds = _sample_thresholds(negatives, positives)
        x, y = _compute_probit(compute_errors(negatives, positives, thresholds))
        style = ("-", "--", ":")[index // len(colors) % 3]
        lines += axes.plot(x, y, style, color=colors[index % len(colors)], lw=1.6)
    ticks = _compute_probit(np.array(_PERCENTS) / 100)
    limits = _compute_probit(0) - 0.06, _compute_probit(0.9)
    axes.plot(limits, limits, color=GREY, lw=0.6)
    axes.set(xlim=limits, ylim=limits)
    axes.set_xticks(ticks, list(map(str, _PERCENTS)))
    axes.set_yticks(ticks, list(map(str, _PERCENTS)))
    axes.grid(color="#e4e8ee", lw=0.6)
    legend = axes.legend(lines, systems, loc=(1.04, 0), frameon=False, fontsize=9)
    for text in legend.get_texts():
        text.set_parse_math(False)  # a `$` in a system name is literal
    return drawing.render_svg(figure)


def plot_distributions(
    positives: FloatArray, negatives: Mapping[str, FloatArray], threshold: float | None
) -> str:
    """Draw score histograms, beside the error rates at each threshold."""
    figure = Figure(figsize=(9, 2.7))
    histogram_axes = create_axes(figure, (0.07, 0.18, 0.4, 0.68), "Score", "Trials (%)")
    error_axes = create_axes(figure, (0.57, 0.18, 0.41, 0.68), "Threshold", "Errors (%)")
    thresholds = _sample_thresholds(np.concatenate(list(negatives.values())), positives)
    edges = np.linspace(thresholds[0] - 1e-6, thresholds[-1] + 1e-6, 41)
    for scores, color in zip([positives, *negatives.values()], (BLUE, RED, AMBER), strict=False):
        percentages = 100 * np.histogram(scores, edges)[0] / len(scores)
        histogram_axes.stairs(percentages, edges, fill=True, color=color, alpha=0.45)
    fnmr = compute_errors(positives, positives, thresholds)[1]
    error_axes.step(thresholds, 100 * fnmr, color=BLUE, label="Genuine: falsely rejected")
    for (name, scores), color in zip(negatives.items(), (RED, AMBER), strict=False):
        fmr = compute_errors(scores, positives, thresholds)[0]
        error_axes.step(thresholds, 100 * fmr, color=color, label=f"{name}: falsely accepted")
    if threshold is not None:
        histogram_axes.axvline(threshold, color=INK, ls="--", lw=1)
        error_axes.axvline(threshold, color=INK, ls="--", lw=1)
    return drawing.render_with_legend(error_axes)


def _sample_thresholds(negatives: FloatArray, positives: FloatArray) -> FloatArray:
    """Subsample thresholds for plotting, most densely among the highest negatives."""
    ranked = np.sort(negatives)[::-1]
    sampled = ranked[np.unique(np.geomspace(1, len(ranked), _MAX_THRESHOLD_COUNT).astype(int)) - 1]
    return list_thresholds(
        sampled, np.sort(positives)[:: len(positives) // _MAX_THRESHOLD_COUNT + 1]
    )
