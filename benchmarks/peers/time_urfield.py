"""urfield's 2LPT gradient: as the peers compute it, and with its own defaults."""

import jax
import jax.numpy as jnp
from timing import CELL, report, seconds_per_jax_gradient

from urfield.cosmology import named_cosmology
from urfield.fields import Grid
from urfield.lss import LPT, MatterModel


def seconds(n, gravity):
    model = MatterModel(Grid(n, CELL * n), named_cosmology("planck2018"), gravity)
    white = jax.random.normal(jax.random.key(0), (model.packing.dimension,))
    return seconds_per_jax_gradient(lambda w: jnp.sum(model.density(w) ** 2) / 2, white)


def time_all(n):
    like_the_peers = LPT(kernel="cic", dealias=False)
    times = {"urfield, float32": seconds(n, like_the_peers)}
    with jax.enable_x64(True):
        times["urfield, float64"] = seconds(n, like_the_peers)
    times["urfield's default (dealiased, TSC), float32"] = seconds(n, LPT())
    return times


report(time_all)
