import pytest

from sd_cql.envs.smac.suite import SmacSuite


@pytest.fixture(autouse=True)
def _no_caveats(monkeypatch):
    """So that these tables do not depend on the evidence for their maps."""
    monkeypatch.setattr(SmacSuite, "score_caveat", lambda *_: None)
