"""Correcting a model on the grid where the points that it describes depart from it."""

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter

_WINDOWS = (33, 17, 9, 5, 3)


def local_ratio(
    observed: NDArray[np.float64], model: NDArray[np.float64], unit: float
) -> NDArray[np.float64]:
    """`observed / model`, each summed over a cube around every cell. `unit` is one point's weight.

    The cube is the one that best predicts each cell from the others. If none does better than a
    constant, as when the model is right, the ratio is that constant.
    """
    used = model > 0
    observed = np.where(used, observed, 0)
    target, guess = observed[used], model[used]

    def error(ratio: NDArray[np.float64] | float) -> float:
        return float(np.sum((target - guess * ratio) ** 2 / (guess + unit)))

    overall = target.sum() / guess.sum()
    best, least = np.full(model.shape, overall), error(overall)
    # Running sums leave rounding errors where they should leave zero.
    tiny = 1e-9 * float(model.max())

    def divided(top: NDArray[np.float64], bottom: NDArray[np.float64]) -> NDArray[np.float64]:
        top = np.where(top > tiny, top, 0)
        return np.divide(top, bottom, out=np.full(top.shape, overall), where=bottom > tiny)

    for size in _WINDOWS:
        top, bottom = (
            uniform_filter(x, size, mode="constant") * size**3 for x in (observed, model)
        )
        if (found := error(divided(top[used] - target, bottom[used] - guess))) < least:
            best, least = divided(top, bottom), found
    return best
