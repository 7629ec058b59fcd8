"""The words around a picture."""

import numpy as np

from sd_cql.envs.lookup import engine_label, find_task
from sd_cql.utils.canvas import Canvas


def test_a_caveat_is_written_whole(monkeypatch):
    caveat = find_task("13m_vs_15m").suite.score_caveat("13m_vs_15m", "builtin", 2)
    subtitle = f"played in {engine_label('builtin', 2)} ({caveat})"
    canvas, written = Canvas(np.zeros(2), np.ones(2)), []
    monkeypatch.setattr(canvas._draw, "text", lambda place, text, *_, **__: written.append(text))
    canvas.frame_with("a title", subtitle, [])
    assert caveat
    assert " ".join(written[1:]) == subtitle
