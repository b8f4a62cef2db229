import numpy as np

from trueodds.stats.logistic import fit_logistic


def test_a_fit_that_starts_at_zero_loss_stays_there():
    positives, negatives = np.array([0.0, 1.0]), np.array([1.0, 0.0])
    fit = fit_logistic(np.ones((1, 2)), positives, negatives, np.array([-800.0, 800.0]))
    assert abs(fit[0]) < 1e-9
