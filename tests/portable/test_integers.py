"""The forms of `%` and `^` that an ONNX graph gets, against NumPy's."""

import numpy as np
import pytest

from tinyenc.portable import _integers


class ForOnnx:
    is_for_onnx = True
    floor, round, take = map(staticmethod, (np.floor, np.round, np.take))
    reals = to_real = staticmethod(np.float32)
    integers = to_integer = staticmethod(np.int32)


RANDOM = np.random.default_rng(0)
WORDS = np.int32([0, 1, -1, 2**31 - 1, -(2**31), *RANDOM.integers(-(2**31), 2**31, 500)])


def test_remainders_are_exact_beside_every_multiple():
    powers = [2**k + step for k in range(2, 31) for step in (-1, 0, 1)]
    for divisor in [2, 2**31 - 1, *powers, *np.int64(2 ** RANDOM.uniform(2, 31, 100)).tolist()]:
        multiples = WORDS - WORDS % divisor
        steps = -1, 0, 1, divisor // 2, divisor // 2 + 1
        words = np.concatenate([WORDS, *(multiples + step for step in steps)])
        found = _integers.unsigned_remainder(ForOnnx, words, np.array([divisor]))
        np.testing.assert_array_equal(found, words.view(np.uint32) % divisor)


@pytest.mark.parametrize("n_bits", range(32))
def test_xor(n_bits):
    values = [np.roll(WORDS, shift) & (2**n_bits - 1) for shift in range(3)]
    found = _integers.xor(ForOnnx, values, n_bits)
    np.testing.assert_array_equal(found, np.bitwise_xor.reduce(values))
