# The 2MASS Redshift Survey with its flux limit, in three bins of luminosity that share one field.
# The catalogue is that of 2mrs.yaml.
cosmology: planck2018
grid: {cell: 6.25, box: 400}
model: {gravity: 2lpt}

tracers:
  2mrs:
    catalog:
      path: 2MRS_group_member_catalog.dat
      # Each galaxy sits at its group's place, and its luminosity follows from that distance too.
      columns:
        {l: "longGroup[deg]", b: "latGroup[deg]", cz: "czGroupHelio[km/s]", magnitude: Ks}
      rest_frame: heliocentric
    selection:
      distance: [5, 150]
      radial: {flux_limit: 11.75, schechter: fit}
      # No `k_correction`: without one the bright bin, which is nearly volume-limited, is flat.
      exclude:   # the Milky Way's disc and bulge
        - {b: [-5, 5]}
        - {l: [-30, 30], b: [-8, 8]}
    luminosity_bins:   # M - 5 log10 h
      bright: [-27, -24]
      middle: [-24, -23]
      faint: [-23, -20]
    bias: power_law
    likelihood: negative_binomial

sampler: {chains: 2, draws: 200, seed: 1}
