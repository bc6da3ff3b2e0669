"""Primordial non-Gaussianity in the CMB (Leclercq, Pisani & Wandelt 2014, section 4.2)."""
