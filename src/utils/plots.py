"""What every matplotlib picture shares. No window opens, and no user's settings apply."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

from matplotlib import style
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart under colour blindness, then two of Paul Tol's.
COLOURS = (
    *("#0072b2", "#56b4e9", "#009e73", "#cc79a7", "#332288"),
    *("#d55e00", "#e69f00", "#882255", "#666666", "#000000"),
)
DOTS_PER_INCH = 130

_STYLE = {
    "text.parse_math": False,  # a $ in a label is a dollar sign
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "svg.hashsalt": "",  # the same file each time
}


@contextmanager
def plain_style() -> Iterator[None]:
    """Draw and save within this."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        warnings.filterwarnings("ignore", "constrained_layout not applied")
        yield


def encoded(figure: Figure, kind: str) -> bytes:
    """The figure as a png, pdf or svg file, grown to hold any label that is too long for it."""
    content = io.BytesIO()
    undated = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}.get(kind)
    figure.savefig(content, format=kind, dpi=DOTS_PER_INCH, bbox_inches="tight", metadata=undated)
    return content.getvalue()
