"""An optimizer that steps by the sign of its momentum.

warpsweep train -m optimizer=custom optimizer._target_=optimizer.signum optimizer.beta=0.8,0.95
"""

import optax


def signum(learning_rate, beta=0.9):
    return optax.chain(
        optax.ema(beta), optax.scale_by_sign(), optax.scale_by_learning_rate(learning_rate)
    )
