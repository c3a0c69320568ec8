"""Reads one training step of the authors' code into the layout of our layers."""

import numpy as np
import torch
from einops import rearrange


def read_reference_step(path, plans):
    """The file's linear maps flatten (channel, row, column); ours put channels last."""
    channels = plans[5].source[-1]
    tensors = {}
    with np.load(path) as stored:
        for key in stored:
            value = torch.from_numpy(stored[key])
            name = key.removeprefix("grad.")
            if name == "6.weight":
                value = rearrange(value, "(c p) d -> (p c) d", c=channels)
            elif name == "5.weight" or name.startswith("6."):
                value = rearrange(value, "... (c p) -> ... (p c)", c=channels)
            tensors[key] = value
    return tensors
