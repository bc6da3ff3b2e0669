"""A sky like Planck's for the CMB benchmarks: a ragged Galactic mask, holes and uneven noise."""

import math

import ducc0
import numpy as np

from urfield import cmb
from urfield.cmb.survey_patterns import scanning_noise


def galactic_mask(nside, sources=1000):
    """About three quarters of the sky, with a bulge, spurs, and holes of 10 to 40 arcmin."""
    base, random = ducc0.healpix.Healpix_Base(nside, "RING"), np.random.default_rng(0)
    mask = np.empty(base.npix(), bool)
    for pixels in np.array_split(np.arange(base.npix()), 48):
        theta, phi = base.pix2ang(pixels).T
        side = np.sign(np.pi / 2 - theta)
        width = 11 + 14 * np.exp(3 * (np.cos(phi) - 1))
        for n in (3, 7, 17, 41):
            width += 8 / n**0.8 * np.sin(n * (phi + side))
        mask[pixels] = np.abs(np.degrees(theta) - 90) > width
    for z, phi, arcmin in random.uniform([-1, 0, 10], [1, 2 * np.pi, 40], (sources, 3)):
        for start, stop in base.query_disc(np.array([np.arccos(z), phi]), np.radians(arcmin / 60)):
            mask[start:stop] = False
    return mask


def planck_like(nside, fields="T", microk_arcmin=40.0, beam=5.0):
    pixel_arcmin = 60 * math.degrees(math.sqrt(math.pi / 3) / nside)
    noise = microk_arcmin / pixel_arcmin * scanning_noise(nside)
    if fields != "T":
        noise = noise * np.array([[1], [2**0.5], [2**0.5]])[-len(fields) - 1 :]
    return cmb.Instrument(nside, fields, noise=noise, mask=galactic_mask(nside), beam=beam)
