"""Gradients for one effective sample of the worst parameter, by each method, on one posterior.

    urfield mock examples/box.yaml -o MOCK
    python benchmarks/samplers.py MOCK/config.yaml [--gradients N] [--methods hmc mclmc ...]

`mclmc` is BlackJAX's unadjusted microcanonical sampler, set up as in Simon-Onfroy et al. (2025):
each mode is scaled by its Wiener error, the mass is diagonal, the energy error's variance is 1e-6
for each dimension, and L is 200 steps. It starts where our warm-up ends. It knows no walls, so
the amplitude and the noise are mirrored at their bounds. The others stop at an ESS of 200.
"""

import argparse
import time

import blackjax
import jax
import jax.numpy as jnp
import numpy as np

from urfield.runs import models
from urfield.runs.assemble import build_posterior, build_sampler
from urfield.runs.config import load_config
from urfield.runs.inputs import read_inputs
from urfield.stats.coordinates import Frame
from urfield.stats.diagnostics import estimate
from urfield.stats.level import Level
from urfield.stats.metric import Position

ENERGY_VARIANCE, STEPS_IN_L, BATCH = 1e-6, 200, 50
FEWEST_ESS, ENOUGH_ESS = 30, 200


def warmed(method, posterior):
    chain, spent = method.start(posterior.start(np.random.default_rng(0))), 0
    for iteration in range(method.warmup):
        chain, step = method.step((0,), iteration, chain)
        spent += step.gradients
    return chain, spent


def estimates(posterior, draws):
    values = jax.vmap(lambda x: posterior.space.values(x))(np.array(draws))
    return {key: estimate(np.asarray(values[key])[None]) for key in posterior.space.names}


def worst_ess(posterior, draws):
    return min(each.ess for each in estimates(posterior, draws).values())


def ours(name, sampler, posterior, budget):
    method = models.METHOD[name](sampler)
    chain, warmup = warmed(method, posterior)
    draws, spent, began = [], 0, time.perf_counter()
    while spent < budget:
        chain, step = method.step((0,), method.warmup + len(draws), chain)
        draws.append(np.asarray(chain.state.position.parameters))
        spent += step.gradients + 1
        if len(draws) % 200 == 0 and worst_ess(posterior, draws) > ENOUGH_ESS:
            break
    return np.array(draws), warmup, spent, time.perf_counter() - began


def mirrored(space, vector):
    """The vector, folded back at the walls that do not move with the amplitude."""
    entries = []
    for chart, order, x in zip(space.charts, space.orders, vector, strict=True):
        if isinstance(chart, Level) and not order:
            low, high = chart.unconstrain(chart.prior.low), chart.unconstrain(chart.prior.high)
            for _ in range(3):
                x = jnp.where(x < low, 2 * low - x, jnp.where(x > high, 2 * high - x, x))
        entries.append(x)
    return jnp.stack(entries)


def mclmc(_, sampler, posterior, budget):
    chain, warmup = warmed(sampler, posterior)
    position = chain.position(posterior)
    frame, kernel = Frame.at(posterior, position), blackjax.mcmc.mclmc.build_kernel()
    start = frame.enter(posterior, 1.0, position)
    # Subtracting the start's own terms keeps the energy's rounding below the error looked for.
    level, modes = frame.log_density(posterior, 1.0, start), position.field.size

    def log_density(x):
        framed = Position(x[:modes], mirrored(posterior.space, x[modes:]))
        return jnp.sum(frame.log_density(posterior, 1.0, framed) - level)

    @jax.jit
    def batch(key, state, variances, size):
        def step(state, key):
            state, info = kernel(key, state, log_density, variances, STEPS_IN_L * size, size)
            return state, info.energy_change

        return jax.lax.scan(step, state, jax.random.split(key, BATCH))

    state = blackjax.mcmc.mclmc.init(jnp.concatenate(start), log_density, jax.random.key(0))
    pull = jax.jit(jax.grad(log_density))
    curvatures = [
        (state.logdensity_grad - pull(state.position.at[i].add(1e-3)))[i] / 1e-3
        for i in range(modes, state.position.size)
    ]
    variances = jnp.concatenate([jnp.ones(modes), 1 / jnp.abs(jnp.array(curvatures))])
    size, draws, tuning = 10.0, [], 15
    for number in range(tuning + budget // (2 * BATCH)):
        state, errors = batch(jax.random.key(number + 1), state, variances, size)
        if number < tuning:
            excess = float(jnp.mean(errors**2)) / (ENERGY_VARIANCE * state.position.size)
            size, began = size * np.clip(excess ** (-1 / 8), 0.5, 2), time.perf_counter()
        else:
            draws.append(np.asarray(mirrored(posterior.space, state.position[modes:])))
    spent = 2 * BATCH * len(draws)
    return np.array(draws), warmup + 2 * BATCH * tuning, spent, time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("--gradients", type=int, default=200_000)
    parser.add_argument("--methods", nargs="+", default=[*models.METHOD, "mclmc"])
    arguments = parser.parse_args()
    config = load_config(arguments.config)
    posterior = build_posterior(config, read_inputs(config))
    sampler = build_sampler(config, posterior)
    for name in arguments.methods:
        run = mclmc if name == "mclmc" else ours
        draws, warmup, spent, seconds = run(name, sampler, posterior, arguments.gradients)
        found, ess = estimates(posterior, draws), worst_ess(posterior, draws)
        bound = f"more than (as the ESS is only {ess:.0f}) " if ess < FEWEST_ESS else ""
        ess = max(ess, FEWEST_ESS)
        print(
            f"{name}: {bound}{spent / ess:,.0f} gradients and {seconds / ess:.2g} s for each "
            f"effective sample, from {spent:,} after {warmup:,} in warm-up"
        )
        for key, each in found.items():
            print(f"  {key} = {each.mean:.4g} +- {each.sd:.2g}, ESS {each.ess:.0f}", flush=True)


if __name__ == "__main__":
    main()
