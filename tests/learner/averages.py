import numpy as np


def mean_so_far(values, memory):
    """A plain mean up to `memory` values, and a moving average from there."""
    means = [0.0]
    for count, value in enumerate(values, 1):
        means.append(means[-1] + (value - means[-1]) / min(count, memory))
    return np.array(means[1:])
