# The Euclid DR1 forecast with the paper's sampler, which also gives the evidence.
output: chains/euclid_dr1_nautilus

theory:
  bcm_likelihood.cobaya.Gravity:
  bcm_likelihood.cobaya.Feedback:

likelihood:
  bcm_likelihood.cobaya.Lensing:
    data_file: euclid_dr1

params:
  Omega_m: {prior: {min: 0.23, max: 0.40}, latex: '\Omega_\mathrm{m}'}
  Omega_b: {prior: {min: 0.04, max: 0.06}, latex: '\Omega_\mathrm{b}'}
  S8: {prior: {min: 0.73, max: 0.90}, latex: S_8}
  sigma8: {latex: '\sigma_8'}
  h: 0.681
  n_s: 0.967

sampler:
  bcm_likelihood.cobaya.Nautilus:
    n_live: 2000
