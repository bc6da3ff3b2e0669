# Counts in the cells of a periodic box. Lengths are comoving Mpc/h, and paths are relative to
# this file. As it stands, it makes its own data:
#   urfield mock counts.yaml -o MOCK
#   urfield run MOCK/config.yaml -o RUN

cosmology:
  name: planck2018          # the keys beside a name change its values
  # power_spectrum: pk.txt  # CAMB or CLASS at z = 0; by default Eisenstein & Hu

grid:
  box: 500                  # one side or three
  cell: 15.625

model:
  gravity: 2lpt             # linear, lognormal, 1lpt, 2lpt, 3lpt or pm
  redshift: 0

parameters:
  alpha: 1                  # the amplitude of the linear field; {uniform: [0.5, 1.5]} samples it

tracers:
  halos:
    # catalog:
    #   path: halos.txt
    #   columns: {x: 0, y: 1, z: 2}
    bias: power_law         # or linear
    likelihood: poisson     # or negative_binomial, gaussian

truth:                      # what `urfield mock` draws from
  halos: {mean_density: 0.0005, beta: 1.3}

sampler:
  chains: 2
  target_ess: 100           # stop once converged; `draws: N` fixes each chain's length instead
  seed: 1
