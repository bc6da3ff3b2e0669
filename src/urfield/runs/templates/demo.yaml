# A flux-limited mock survey behind the Milky Way, with an unobserved southern cap.
cosmology: planck2018
grid: {cell: 12.5, box: 400}
model: {gravity: 2lpt}
tracers:
  galaxies:
    selection:
      distance: [5, 150]
      radial:
        distance: [0, 40, 80, 120, 150]
        density: [1, 0.75, 0.4, 0.18, 0.09]
      exclude:
        - {b: [-10, 10]}
        - {dec: [-90, -50]}
    bias: power_law
    likelihood: poisson
truth:
  galaxies: {mean_density: 0.01, beta: 1.2}
sampler: {chains: 2, target_ess: 100}
