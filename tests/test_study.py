"""The published study's figures, to four decimals. examples/study.py prints them."""

import pytest
from samples import SKLEARN
from study import MODELS, predictions, study_data

import trueodds as to
from trueodds.metrics import brier_score, expected_calibration_error, log_loss, roc_auc

# AUC, raw and best Brier score, and the ECE raw, after sigmoid and after isotonic.
PUBLISHED = {
    "logistic regression": [0.8860, 0.1193, 0.1188, 0.0208, 0.0217, 0.0113],
    "random forest": [0.9718, 0.0553, 0.0451, 0.0821, 0.0039, 0.0074],
    "gradient boosting": [0.9722, 0.0437, 0.0415, 0.0178, 0.0112, 0.0085],
    "naive Bayes": [0.8809, 0.1278, 0.1223, 0.0498, 0.0384, 0.0124],
}
ALSO = {
    "random forest": [
        (log_loss, "raw", 0.2235),
        (log_loss, "sigmoid", 0.1691),
        (roc_auc, "sigmoid", 0.9711),
    ],
    "gradient boosting": [(roc_auc, "sigmoid", 0.9728)],
    "naive Bayes": [(log_loss, "raw", 0.4192), (log_loss, "isotonic", 0.3874)],
}


@pytest.mark.parametrize("model", PUBLISHED)
def test_published_figures(model):
    if model in ("random forest", "gradient boosting") and SKLEARN < (1, 9):
        pytest.skip("scikit-learn before 1.9 grows other trees")
    X_train, X_test, y_train, y = study_data()
    p = predictions(MODELS[model], X_train, X_test, y_train)
    three = [p["raw"], p["sigmoid"], p["isotonic"]]
    briers = [brier_score(y, q) for q in three]
    eces = [expected_calibration_error(y, q) for q in three]
    assert [
        round(x, 4) for x in [roc_auc(y, p["raw"]), briers[0], min(briers), *eces]
    ] == PUBLISHED[model]
    for metric, method, published in ALSO.get(model, []):
        assert round(metric(y, p[method]), 4) == published
    if model == "random forest":
        raw = to.audit(y, p["raw"])
        assert raw.bins.count[5:].tolist() == [205, 283, 368, 401, 343]
        assert round(raw.bins.mean_predicted[8], 3) == 0.852
        assert round(raw.bins.observed_rate[8], 3) == 0.978
        assert (raw.verdict, to.audit(y, p["auto"]).verdict) == ("miscalibrated", "calibrated")
        assert "underconfident" in str(raw).lower()
