"""The look of the line charts, and how pictures are embedded in the page.

No text of the user's is given to Matplotlib, which would parse it. The page sets it as a caption.
"""

import base64
import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREY, INK = "#1f66ad", "#d9631e", "#8a929c", "#1c2430"


def new_chart(xlabel: str, *ylabels: str, height: float = 2.3) -> tuple[Figure, list[Axes]]:
    """A panel for each y label, above one shared x axis. The first panel is the tallest."""
    figure = Figure(figsize=(4.8, height), layout="constrained")
    heights = [3] + [2] * (len(ylabels) - 1)
    column = figure.subplots(len(ylabels), sharex=True, squeeze=False, height_ratios=heights)
    panels: list[Axes] = list(column[:, 0])
    for axes, ylabel in zip(panels, ylabels, strict=True):
        axes.set_ylabel(ylabel)
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[["left", "bottom"]].set_color(GREY)
        axes.tick_params(which="both", color=GREY, labelsize=9)
    panels[-1].set_xlabel(xlabel)
    return figure, panels


def embed_png(png: bytes) -> str:
    """An address that holds the picture itself."""
    return "data:image/png;base64," + base64.b64encode(png).decode()


def embed_chart(figure: Figure) -> str:
    # Pixels, since a vector drawing of a trace would grow with the length of the run.
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=200, metadata={"Software": None})
    return embed_png(stream.getvalue())
