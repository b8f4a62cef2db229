"""The scikit-learn estimator. Nothing else in the library inherits from scikit-learn."""
