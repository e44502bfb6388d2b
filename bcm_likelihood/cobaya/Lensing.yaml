# Optional parameters: m_1, m_2, ... and dz_1, dz_2, ... for the source bins, A_ia, alpha_ia, z_pivot.

# euclid_dr1 for the example; our .npz, 2pt FITS or SACC; or a description of several files.
data_file: null
# Any of xi_kappa, xi_plus, xi_minus, map2 and map3; null for all that the data set has.
statistics: null
# [smallest, largest] in arcmin, for example {xi_kappa: [5, null], map3 1 1 2: [4, 16]}, or a file.
scale_cuts: null
# With false the model is gravity only, and Feedback is left out of the theory block.
baryons: true

# gaussian, hartlap or percival; auto is percival for a covariance from mocks, else gaussian.
form: auto
# The number of mocks; null for the data set's own.
n_mocks: null
# For percival; null for the number of parameters that the run samples.
n_parameters: null
# The share of each value that is added to the covariance as the theory's own error.
theory_error: 0.001
# MOPED, for example {parameters: [Omega_m, S8, log_mc], covariance: analytic.npz}.
compression: null
# Sources past the response's last redshift: refuse, or hold S and R at their last values.
beyond_range: refuse
# The density of the integration nodes, from 0.5 to 4; 3 is converged.
accuracy: 1
# A file from `bcm train RUN.yaml`, to use in place of the integrals.
emulator: null
# Allow a prior that is wider than the model's range; points outside it are then rejected.
accept_truncation: false
speed: 5000
