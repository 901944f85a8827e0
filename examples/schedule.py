"""A schedule that holds the learning rate, then lowers it to 0 over the last part of training.

warpsweep train -m optimizer.schedule._target_=schedule.trapezoid optimizer.schedule.tail=0.2,0.5
"""

import jax.numpy as jnp


def trapezoid(progress, tail=0.2):
    return jnp.minimum(1, (1 - progress) / tail)
