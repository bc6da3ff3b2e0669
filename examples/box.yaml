# The 2LPT set-up of Kostić et al. (2023) in an eighth of their volume; `box: 2000` is theirs.
#   urfield mock examples/box.yaml -o MOCK
#   urfield run MOCK/config.yaml -o RUN
cosmology:
  Omega_m: 0.3
  Omega_b: 0.049
  h: 0.7
  n_s: 0.967
  sigma8: 0.85
  power_spectrum: box_power.txt   # from CAMB, at z = 0

grid:
  box: 1000
  cutoff: 0.1

model:
  gravity: 2lpt
  redshift: 0

parameters:
  alpha: {uniform: [0.5, 1.5]}

tracers:
  halos:
    bias: lagrangian2
    likelihood: eft
    parameters:   # theirs, which pull alpha down in so small a volume; the defaults do not
      b_delta: {normal: [0.01, 10]}
      b_sigma2: {normal: [0, 25]}
      b_trM2: {normal: [0, 25]}
      b_laplacian: {normal: [0, 25]}

truth:
  alpha: 1.0
  halos: {b_delta: 0.87, b_sigma2: -0.2, b_trM2: -0.2, b_laplacian: 0.2, P_eps: 2743}

sampler:
  chains: 2
  target_ess: 200
  seed: 1
