"""The analytic covariance of the lensing statistics."""
