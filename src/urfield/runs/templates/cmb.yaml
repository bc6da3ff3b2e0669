# For `urfield cmb simulate`, `reconstruct`, `spectrum`, `fnl` and `validate`. As it stands it needs
# no files: with no `map.path`, each command draws the same simulated sky from `seed`.
cosmology: planck2018      # or {name: planck2018, tau: 0.06}, or {name: planck2018, inflation: starobinsky}

map:
  nside: 32                # of the simulated map. For a real one, give these two instead:
  # path: map.fits         # HEALPix, with the columns T, Q, U
  # unit: K                # K, mK or microK; needed if the header has none
  fields: TE               # T, E or TE
  latitude_cut: 15         # degrees either side of the Galactic plane
  # mask: mask.fits        # 1 where the sky is observed
  beam: 180                # FWHM in arcmin, or a table of b_l
  pixel_window: true
  noise:
    microk_arcmin: [100, 15]   # for T, and for Q and U; or `per_pixel` in microK, or a `map`
    pattern: scan              # deeper at the ecliptic poles; `even` by default
  # templates: [dust.fits] # marginalised, as the monopole and dipole always are

lmax: 64                   # about 2 Nside

simulate:
  f_nl: 0                  # local

reconstruct:
  shells: [0, -160]        # Mpc from last scattering; negative is toward us
  realisations: 1          # constrained draws to write

spectrum:
  bins: [2, 8, 16, 24, 32, 48, 65]   # edges in l, or one width; by default every l

sampler:                   # of the spectrum
  chains: 2
  target_ess: 100

fnl:
  shapes: [local, equilateral, orthogonal]
  estimators: [ksw]        # also binned, modal, skew_cl, minkowski and bayesian
  weights: optimal         # or inpainted, which is quicker
  simulations: 200         # for the linear term and the errors
  # monte_carlo: fnl-mc    # a folder for them that other maps and processes can share
  # blind: true            # hides an offset until `--unblind`

# validation:
#   masks: [wider.fits]
#   channels: [{path: other.fits, beam: 120}]

seed: 0
