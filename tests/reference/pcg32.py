"""PCG XSH-RR 64/32, at any draw. int64 tensors stand in for wrapping u64."""

import torch

MULTIPLIER = 6364136223846793005
INCREMENT = 3
U32 = 2**32 - 1


def draws(seed, numbers):
    state = torch.full_like(numbers, _signed((INCREMENT + seed) * MULTIPLIER + INCREMENT))
    # A step is an affine map, and so is a jump of 2^bit steps.
    multiplier, increment = MULTIPLIER, INCREMENT
    for bit in range(64):
        state = torch.where((numbers >> bit) & 1 == 1, state * multiplier + increment, state)
        multiplier, increment = _signed(multiplier**2), _signed((multiplier + 1) * increment)
    word = _shift_right(_shift_right(state, 18) ^ state, 27) & U32
    rotation = _shift_right(state, 59)
    return ((word >> rotation) | (word << (32 - rotation))) & U32


def floats(seed, numbers):
    return (draws(seed, numbers) >> 9).double() / 2**23


def _signed(value):
    return (value + 2**63) % 2**64 - 2**63


def _shift_right(value, bits):
    return (value >> bits) & (2 ** (64 - bits) - 1)
