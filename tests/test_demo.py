import numpy as np

import urfield
from urfield.fields import cross_correlation


def test_the_demo_converges_on_its_truth_with_honest_error_bars(tmp_path, optimised):
    run = urfield.run_demo(tmp_path, seed=11, progress=False)
    summary = run.summary()
    assert summary.converged
    for name, found in summary.parameters.items():
        assert abs(found.mean - summary.truth[name]) < 4 * found.sd

    inside = run.dataset.tracers["galaxies"].selection > 0
    truth, initial = run.dataset.truth["initial"], run.field("initial")
    errors = ((truth - initial.mean) / initial.sd)[inside]
    # Neighbouring cells are correlated, so count a quarter of them as independent.
    assert abs(np.sqrt(np.mean(errors**2)) - 1) < 4 / np.sqrt(2 * errors.size / 4)
    large_scales = np.array([0.0, 0.08])
    found = cross_correlation(truth * inside, initial.mean * inside, run.grid, large_scales)
    assert found.power[0] > 0.7
    assert "Converged" in (tmp_path / "report.html").read_text(encoding="utf-8")
