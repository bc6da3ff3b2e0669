import arviz
import getdist
import numpy as np
import pytest

import urfield
from urfield import InputError

NAMES = ["../<b>x</b>.mean_density", "=1+1 *#?é.beta", "=1+1_*#?é.beta"]


@pytest.fixture
def renamed(unbroken):
    run = urfield.open_run(unbroken.path)
    names = run._layout["parameters"]
    run._layout["parameters"] = (NAMES + names)[: len(names)]
    return run


def test_arviz_opens_the_chains(renamed, tmp_path):
    urfield.export(renamed, "arviz", tmp_path / "run.nc")
    data = arviz.from_netcdf(tmp_path / "run.nc")
    assert list(data.posterior)[:2] == ["..%2F<b>x<%2Fb>.mean_density", NAMES[1]]
    ess, estimates = arviz.ess(data), renamed.summary().parameters
    for theirs, (ours, draws) in zip(data.posterior, renamed.parameters.items(), strict=True):
        np.testing.assert_array_equal(data.posterior[theirs], draws)
        assert float(ess[theirs]) == pytest.approx(estimates[ours].ess)
    assert data.sample_stats.diverging.dtype == bool
    assert data.sample_stats.n_steps.sum() == renamed.summary().gradients
    assert data.posterior.attrs["sigma8"] == renamed.config.cosmology.sigma8


def test_getdist_opens_the_chains_with_their_bounds(renamed, tmp_path, monkeypatch):
    written = urfield.export(renamed, "getdist", tmp_path / "new" / "root")
    assert set(written.files) == set((tmp_path / "new").iterdir())
    monkeypatch.setattr(getdist, "make_cache_dir", lambda: str(tmp_path))
    samples = getdist.loadMCSamples(str(tmp_path / "new" / "root"))
    names = samples.getParamNames().list()
    for theirs, (ours, draws) in zip(names, renamed.parameters.items(), strict=True):
        np.testing.assert_allclose(samples[theirs], draws.ravel(), rtol=1e-10)
        assert samples.ranges.getLower(theirs) == renamed.priors[ours].low
    assert not any(name.startswith("=") for name in names)
    assert "not converged" in written.notes[-1]


def test_nothing_is_replaced_and_no_stale_chain_joins_an_export(unbroken, tmp_path):
    for name in ("taken", "root_7.txt", "noise.conf"):
        (tmp_path / name).write_text("mine")
    for format, name in [("getdist", "root"), ("music", "noise"), ("arviz", "taken/below")] + [
        (format, "taken") for format in ("arviz", "maps", "monofonic", "gadget", "swift")
    ]:
        with pytest.raises(InputError, match=r"exists already|is a file"):
            urfield.export(unbroken, format, tmp_path / name)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"] * 3
