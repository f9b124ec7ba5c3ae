import numpy as np
import pytest

from rltab.core.resampling import in_batches, resampled_means, tallies_of


@pytest.mark.parametrize("size", [1, 6, 101])
def test_means_and_tallies_are_of_the_same_resamples(size):
    terms, means = np.random.default_rng(0).normal(size=size), np.empty(70)

    def fill(batch, streams):
        means[batch] = terms @ tallies_of(np.array([size]), streams) / size

    in_batches(fill, 70, 5)
    np.testing.assert_allclose(resampled_means(terms, 70, 5), means, atol=1e-12)
