# The real sky at low resolution: WMAP's 7-year V map and analysis mask (Jarosik et al. 2011),
# averaged down to Nside 32. Put the two files, from test/data in github.com/healpy/healpy,
# beside this one.
cosmology: planck2018

map:
  path: wmap_band_iqumap_r9_7yr_V_v4_udgraded32.fits
  unit: mK
  fields: T
  mask: wmap_temperature_analysis_mask_r9_7yr_v4_udgraded32.fits
  beam: 21                  # FWHM in arcmin
  pixel_window: true
  noise: {per_pixel: 3.6}   # microK: the rms of (V - W) / 2

lmax: 64

reconstruct:
  shells: [0, -160]         # Mpc from last scattering

fnl:
  shapes: [local, equilateral, orthogonal]
  estimators: [ksw]
  simulations: 200

seed: 1
