"""The papers behind the methods that a run on galaxies used."""

from collections.abc import Iterator

from urfield.runs.radial_schema import FluxLimitConfig
from urfield.runs.results import Run
from urfield.runs.schema import Config
from urfield.runs.tracer_schema import TracerConfig

Entry = tuple[str, str]
"""A method, and who described it."""

HEALPIX = "HEALPix", "Górski et al. (2005)"
VERDICT = "R-hat and effective sample size", "Vehtari et al. (2021)"
HMC = (
    ("Hamiltonian Monte Carlo", "Duane et al. (1987); Neal (2011)"),
    ("Its integrator", "Omelyan, Mryglod & Folk (2003)"),
    ("Its Metropolis test", "Neal (2020)"),
)
_EFT = "Kostić et al. (2023)"
_LPT = "Lagrangian perturbation theory"
_ASSIGNMENT = "Mass assignment", "Hockney & Eastwood (1988)"
_LAGRANGIAN = "Lagrangian bias", f"Mirbabayi, Schmidt & Zaldarriaga (2015); {_EFT}"
_EULERIAN = "Eulerian bias", "Desjacques, Jeong & Schmidt (2018)"
# By the name that a configuration gives the model. One that is not here has no paper of its own.
_NAMED: dict[str, list[Entry]] = {
    "lognormal": [("The log-normal field", "Coles & Jones (1991)")],
    "1lpt": [(_LPT, "Zel'dovich (1970)"), _ASSIGNMENT],
    "2lpt": [(_LPT, "Bouchet et al. (1995)"), _ASSIGNMENT],
    "3lpt": [(_LPT, "Bouchet et al. (1995); Zheligovsky & Frisch (2014)"), _ASSIGNMENT],
    "pm": [("Particle-mesh steps", "Rampf, List & Hahn (2025)"), _ASSIGNMENT],
    "power_law": [("Power-law bias", "Jasche, Leclercq & Wandelt (2015)")],
    "broken_power_law": [("Broken power-law bias", "Neyrinck et al. (2014)")],
    "lagrangian2": [_LAGRANGIAN],
    "lagrangian3": [_LAGRANGIAN],
    "eulerian2": [_EULERIAN],
    "eulerian3": [_EULERIAN],
    "langevin": [("Langevin dynamics", "Leimkuhler & Matthews (2013)")],
    "slice": [("Slice sampling of the parameters", f"Neal (2003); {_EFT}")],
}


def papers(run: Run) -> dict[str, str]:
    """By method: the model's, then the sampler's."""
    config = run.config
    of_tracers = (entry for tracer in config.tracers.values() for entry in _of_tracer(tracer))
    sampler = (*HMC, *_NAMED.get(config.sampler.method, ()), VERDICT)
    return dict([*_of_matter(config, set(run.priors)), *of_tracers, *sampler])


def _of_matter(config: Config, free: set[str]) -> Iterator[Entry]:
    yield "Inference of the initial conditions", "Jasche & Wandelt (2013)"
    # The fit also carries a table from one cosmology to another.
    if config.cosmology.power_spectrum is None or free & {"Omega_m", "h", "n_s"}:
        yield "The linear spectrum", "Eisenstein & Hu (1998)"
    if config.parameters.get("f_NL"):
        yield "Scale-dependent bias", "Dalal et al. (2008); Slosar et al. (2008)"
    yield from _NAMED.get(str(config.model.gravity), ())


def _of_tracer(tracer: TracerConfig) -> Iterator[Entry]:
    if tracer.band_limited:
        yield "The EFT likelihood", _EFT
    yield from _NAMED.get(str(tracer.bias), ())
    if tracer.redshift_space:
        yield "Redshift space", "Kaiser (1987)"
    if not (selection := tracer.selection):
        return
    if selection.has_footprint:
        yield HEALPIX
    if isinstance(selection.radial, FluxLimitConfig):
        yield "The luminosity function", "Schechter (1976)"
        if selection.radial.schechter == "fit":
            yield "Its fit", "Sandage, Tammann & Yahil (1979)"
