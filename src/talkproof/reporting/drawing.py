"""Shared by every report. A plot is a data URL, so that a page is one self-contained file."""

import base64
import io
from dataclasses import dataclass
from pathlib import Path

import cv2
import jinja2
import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from talkproof.types import ImageArray

INK, BLUE, AMBER, RED, GREY = "#1c2430", "#2563eb", "#e9a23b", "#c62f3e", "#7a8494"
_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.PackageLoader("talkproof.reporting", "."),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class Plot:
    title: str
    caption: str
    url: str


def write_page(path: Path, template: str, **values: object) -> None:
    path.write_text(_ENVIRONMENT.get_template(template).render(values), "utf-8", errors="replace")


def create_axes(
    figure: Figure, box: tuple[float, float, float, float], x_label: str, y_label: str
) -> Axes:
    axes = figure.add_axes(box)
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.spines[["left", "bottom"]].set_color(GREY)
    axes.tick_params(color=GREY, labelsize=9)
    return axes


def create_strip_axes(x_label: str, y_label: str) -> Axes:
    return create_axes(Figure(figsize=(9, 2.2)), (0.07, 0.22, 0.91, 0.64), x_label, y_label)


def render_with_legend(axes: Axes) -> str:
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.97), ncols=4, frameon=False, fontsize=9)
    figure = axes.get_figure(root=True)
    assert figure
    return render_svg(figure)


def render_svg(figure: Figure) -> str:
    file = io.BytesIO()
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "talkproof"}):
        figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
    return _encode_data_url("image/svg+xml", file.getvalue())


def render_jpeg(image: ImageArray) -> str:
    return _encode_data_url("image/jpeg", cv2.imencode(".jpg", image)[1].tobytes())


def _encode_data_url(media_type: str, contents: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(contents).decode()}"
