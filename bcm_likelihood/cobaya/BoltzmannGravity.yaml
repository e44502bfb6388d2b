# Takes the cosmology from camb or classy. Derived parameters: S8 and sigma8_cold.

# How far the linear spectrum is computed, in 1/Mpc. It is continued analytically from there.
k_max: 10
# The last redshift of matter_spectra; null for the last lens, or 5 without lensing.
z_max: null
# Allow a prior that is wider than the model's range; points outside it are then rejected.
accept_truncation: false
speed: 400
