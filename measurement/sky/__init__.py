"""Maps of the sky: aperture moments, correlations, and covariances from mocks."""
