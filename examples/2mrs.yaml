# The nearby Universe from the 2MASS Redshift Survey (Huchra et al. 2012; Macri et al. 2019), with
# the groups of Tully (2015) as prepared by Lilow & Nusser (2021). Put their
# 2MRS_group_member_catalog.dat, from github.com/rlilow/CORAS, beside this file.
cosmology: planck2018
grid: {cell: 6.25, box: 400}
model: {gravity: 2lpt}

tracers:
  2mrs:
    catalog:
      path: 2MRS_group_member_catalog.dat
      # Each galaxy sits at its group's place, so there are no fingers of God.
      columns: {l: "longGroup[deg]", b: "latGroup[deg]", cz: "czGroupHelio[km/s]"}
      rest_frame: heliocentric
    selection:
      distance: [5, 150]
      radial: fit
      exclude:   # the Milky Way's disc and bulge
        - {b: [-5, 5]}
        - {l: [-30, 30], b: [-8, 8]}
    bias: power_law
    likelihood: negative_binomial

sampler: {chains: 2, draws: 200, seed: 1}
