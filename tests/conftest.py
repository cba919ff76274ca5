import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=25,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=["as text", "typed"])
def either_reading(request, monkeypatch):
    """Small text files are read as strings, and large ones in types. Both must give the same."""
    if request.param == "typed":
        monkeypatch.setattr("fmx.readers.files._WORTH_TYPING", 0)
