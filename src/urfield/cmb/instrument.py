"""How a map was made: its pixels, mask, beam, noise and contaminants."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from urfield.cmb import windows
from urfield.cmb.parameters import ROWS, Fields
from urfield.errors import InputError


class Instrument:
    """Maps have the shape (rows, pixels): T alone, Q and U for the field E, or T, Q and U.

    `noise` is the rms in each pixel in microK, and `mask` is true where the sky is observed; both
    broadcast against the maps. `beam` is a FWHM in arcmin, or b_l from l = 0, with a second row if
    polarisation has its own. The amplitude of each map in `templates` is marginalised, and so are
    the monopole and dipole of T.
    """

    def __init__(
        self,
        nside: int,
        fields: Fields = "T",
        *,
        noise: ArrayLike,
        mask: ArrayLike = True,
        beam: ArrayLike = 0.0,
        pixel_window: bool = True,
        templates: Sequence[ArrayLike] = (),
    ) -> None:
        if fields not in ROWS:
            raise InputError(f"The fields must be T, E or TE, not {fields!r}.")
        if nside < 1 or nside & (nside - 1):
            raise InputError(f"Nside must be a power of two, not {nside}.")
        self.nside, self.pixel_window = nside, pixel_window
        self.fields: Fields = fields
        self.rows = ROWS[fields]
        self.shape = (self.rows.stop - self.rows.start, 12 * nside**2)
        self.beam = np.asarray(beam, float)
        self.mask = self.broadcast("The mask", np.asarray(mask, bool))
        self.noise = self.broadcast("The noise", np.asarray(noise, float))
        self.templates = [self.observed("A template", template) for template in templates]
        if not self.mask.any(axis=1).all():
            raise InputError("The mask leaves no pixel. It must be 1 where the sky is observed.")
        if not np.all((self.noise > 0) & np.isfinite(self.noise), where=self.mask):
            raise InputError("The noise must be positive and finite in every observed pixel.")

    def within(self, mask: ArrayLike) -> Instrument:
        """The same, with only the pixels that this mask also keeps."""
        return Instrument(
            self.nside,
            self.fields,
            noise=self.noise,
            mask=self.mask & np.asarray(mask, bool),
            beam=self.beam,
            pixel_window=self.pixel_window,
            templates=self.templates,
        )

    def broadcast(self, name: str, values: NDArray) -> NDArray:
        try:
            return np.broadcast_to(values, self.shape)
        except ValueError:
            raise InputError(
                f"{name} has the shape {values.shape}, and {self.fields} at Nside {self.nside} "
                f"needs {self.shape}."
            ) from None

    def observed(self, name: str, maps: ArrayLike) -> NDArray[np.float64]:
        """Maps of the full shape, with zeros in place of whatever lies under the mask."""
        maps = np.atleast_2d(np.asarray(maps, float))
        if maps.shape != self.shape:
            raise InputError(f"{name} has the shape {maps.shape}, and needs {self.shape}.")
        maps = np.where(self.mask, maps, 0.0)
        # HEALPix marks a missing pixel with -1.6e30.
        if not (np.abs(maps) < 1e29).all():
            raise InputError(f"{name} has NaN or UNSEEN in observed pixels. Mask them.")
        return maps

    @property
    def pixel_area(self) -> float:
        return 4 * math.pi / self.shape[1]

    @property
    def sky_fraction(self) -> NDArray[np.float64]:
        """For each row."""
        return self.mask.mean(axis=1)

    def response(self, lmax: int) -> NDArray[np.float64]:
        """The beam times the pixel window, of shape (rows, lmax + 1)."""
        if self.beam.ndim:
            table = np.broadcast_to(self.beam, (2, self.beam.shape[-1]))
            response = windows.continued_beam(table, lmax)
        else:
            response = windows.gaussian_beam(float(self.beam), lmax)
        if self.pixel_window:
            response = response * windows.pixel_window(self.nside, lmax)
        return response[[0, 1, 1]][self.rows]
