import pytest

from urfield import cmb


@pytest.fixture(scope="session", autouse=True)
def shared_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("URFIELD_CACHE", str(tmp_path_factory.getbasetemp() / "cmb-cache"))
        yield


@pytest.fixture(scope="session")
def unlensed():
    return cmb.Theory(32, lensed=False)
