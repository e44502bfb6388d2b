# The Euclid DR1 forecast: xi_kappa + Map2 + Map3, with 3 cosmological and 5 baryon parameters.
#   cobaya-run euclid_dr1.yaml && bcm summary chains/euclid_dr1
output: chains/euclid_dr1

theory:
  bcm_likelihood.cobaya.Gravity:
  # Brings the five baryon parameters, with the paper's priors.
  bcm_likelihood.cobaya.Feedback:
    response: halo

likelihood:
  bcm_likelihood.cobaya.Lensing:
    # The example that comes with the package, or the path of a file from `bcm mock`.
    data_file: euclid_dr1

params:
  Omega_m:
    prior: {min: 0.23, max: 0.40}
    ref: {dist: norm, loc: 0.306, scale: 0.001}
    proposal: 0.001
    latex: \Omega_\mathrm{m}
  Omega_b:
    prior: {min: 0.04, max: 0.06}
    ref: {dist: norm, loc: 0.0486, scale: 0.0005}
    proposal: 0.002
    latex: \Omega_\mathrm{b}
  S8:
    prior: {min: 0.73, max: 0.90}
    ref: {dist: norm, loc: 0.815, scale: 0.001}
    proposal: 0.001
    latex: S_8
  sigma8:
    latex: \sigma_8
  h: 0.681
  n_s: 0.967
  m_nu: 0

sampler:
  mcmc:
    Rminus1_stop: 0.05
    # The baryon parameters lie on a curved ridge, which takes many short steps.
    proposal_scale: 1.3
    measure_speeds: false
    oversample_power: 1
    seed: 1
