import os
from pathlib import Path

import pytest
from hypothesis import settings

# Set before JAX starts, so that every test of pmap really spans devices.
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "4")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real corpora that docs/development.md describes."""
    folder = os.environ.get("SERJAX_TEST_DATA")
    if not folder:
        pytest.skip("needs real speech: set SERJAX_TEST_DATA")
    return Path(folder).resolve()
