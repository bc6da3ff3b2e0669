"""Gibbs sampling: blocks of a vector take turns, each with a kernel of its own."""

from collections.abc import Callable, Iterable, Sequence
from typing import Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray
from numpy.typing import NDArray

from urfield.stats.gaussian import Gaussian
from urfield.stats.hmc import LogDensity, State
from urfield.stats.kernels import AbstractKernel, Outcome


class Conditional(eqx.Module):
    """An exact draw of a block, as a function of a key and the whole position."""

    draw: Callable[[PRNGKeyArray, Array], ArrayLike] = eqx.field(static=True)


Update = AbstractKernel | Conditional


class Gibbs(AbstractKernel):
    """A step updates each block in turn, with the rest held."""

    blocks: tuple[tuple[int, ...], ...] = eqx.field(static=True)
    updates: tuple[Update, ...]

    def __init__(self, blocks: Iterable[tuple[Sequence[int], Update]]) -> None:
        """`blocks` pairs the indices of some entries with the way to update them."""
        indices, self.updates = zip(*blocks, strict=True)
        self.blocks = tuple(tuple(map(int, block)) for block in indices)

    def step(
        self, key: PRNGKeyArray, log_density: LogDensity, state: State
    ) -> tuple[State, Outcome]:
        position, parts = state.position, []
        keys = jax.random.split(key, len(self.blocks))
        for block_key, block, update in zip(keys, self.blocks, self.updates, strict=True):
            position, outcome = _update(block_key, log_density, position, np.array(block), update)
            parts.append(outcome)
        acceptance, evaluations, divergent = (
            jnp.array([part[column] for part in parts]) for column in range(3)
        )
        outcome = Outcome(acceptance.mean(), evaluations.sum() + 1, divergent.any(), tuple(parts))
        return self.start(log_density, position), outcome

    def shaped(self, covariance: NDArray[np.float64]) -> Self:
        def conditional(block: tuple[int, ...]) -> NDArray[np.float64]:
            held = [i for i in range(len(covariance)) if i not in block]
            joint = Gaussian(0, covariance).marginal([*block, *held])
            if held:
                joint = joint.conditional(range(len(block), len(covariance)), np.zeros(len(held)))
            return joint.covariance

        return self._with(lambda kernel, i: kernel.shaped(conditional(self.blocks[i])))

    def adapted(self, outcome: Outcome, rate: ArrayLike) -> Self:
        return self._with(lambda kernel, i: kernel.adapted(outcome.parts[i], rate))

    def _with(self, change: Callable[[AbstractKernel, int], AbstractKernel]) -> Self:
        updates = (
            update if isinstance(update, Conditional) else change(update, i)
            for i, update in enumerate(self.updates)
        )
        return type(self)(zip(self.blocks, updates, strict=True))


def _update(
    key: PRNGKeyArray, log_density: LogDensity, position: Array, block: NDArray, update: Update
) -> tuple[Array, Outcome]:
    if isinstance(update, Conditional):
        return position.at[block].set(update.draw(key, position)), Outcome(1.0, 0)

    def given_the_rest(entries: Array) -> Array:
        return log_density(position.at[block].set(entries))

    state, outcome = update.step(key, given_the_rest, update.start(given_the_rest, position[block]))
    spent = outcome.evaluations + 1
    return position.at[block].set(state.position), outcome._replace(evaluations=spent)
