"""Published flat LCDM parameter sets."""

from urfield.cosmology.parameters import Cosmology
from urfield.errors import InputError, suggestion

# The values and the references are those of astropy's realisations. Planck's fits have one
# neutrino of 0.06 eV, which is matter at every redshift a survey reaches, so its 0.0014 is
# counted in Omega_m here. astropy's Om0 leaves it out.
_PUBLISHED = {
    # Planck 2018 VI, Table 2, TT,TE,EE + lowE + lensing + BAO.
    "planck2018": Cosmology(0.3111, 0.04897, h=0.6766, n_s=0.9665, sigma8=0.8102),
    # Planck 2015 XIII, Table 4, TT,TE,EE + lowP + lensing + ext.
    "planck2015": Cosmology(0.3089, 0.0486, h=0.6774, n_s=0.9667, sigma8=0.8159),
    # Planck 2013 XVI, Table 5, Planck + WP + highL + BAO.
    "planck2013": Cosmology(0.3085, 0.048252, h=0.6777, n_s=0.9611, sigma8=0.8288),
    # Hinshaw et al. 2013, Table 4, WMAP + eCMB + BAO + H0.
    "wmap9": Cosmology(0.2865, 0.04628, h=0.6932, n_s=0.9608, sigma8=0.82, T_cmb=2.725),
    # Komatsu et al. 2011, Table 1, WMAP + BAO + H0, maximum likelihood.
    "wmap7": Cosmology(0.272, 0.0455, h=0.704, n_s=0.967, sigma8=0.81, T_cmb=2.725),
}


def named_cosmology(name: str) -> Cosmology:
    """`planck2018`, `planck2015`, `planck2013`, `wmap9` or `wmap7`, in any letter case."""
    if name.casefold() not in _PUBLISHED:
        raise InputError(f"There is no cosmology named '{name}'. {suggestion(name, _PUBLISHED)}")
    return _PUBLISHED[name.casefold()]
