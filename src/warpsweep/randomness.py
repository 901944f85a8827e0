"""Random draws that depend on (seed, purpose, step) alone, never on a trial's place in a pack."""

import math
from enum import IntEnum

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike, DTypeLike


class Purpose(IntEnum):
    INIT = 0
    SHUFFLE = 1
    AUGMENT = 2
    DROPOUT = 3


def key_for(seed: ArrayLike, purpose: Purpose, step: ArrayLike = 0) -> jax.Array:
    root = jax.random.key(seed, impl="threefry2x32")
    return jax.random.fold_in(jax.random.fold_in(root, int(purpose)), step)


def narrow_bits(key: jax.Array, shape: tuple[int, ...], dtype: DTypeLike) -> jax.Array:
    """Uniform uint8 or uint16 values, several from each random word.

    `jax.random.bits` spends a whole run of the generator on each value, however narrow.
    """
    count = math.prod(shape)
    per_word = 4 // jnp.dtype(dtype).itemsize
    words = jax.random.bits(key, (math.ceil(count / per_word),), jnp.uint32)
    if per_word == 2:  # Interleaved halves would not vectorise once fused into a dropout mask.
        values = jnp.concatenate([words.astype(dtype), (words >> 16).astype(dtype)])
    else:
        values = jax.lax.bitcast_convert_type(words, dtype).reshape(-1)
    return values[:count].reshape(shape)
