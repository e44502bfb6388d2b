# Optional parameters: log_mc_slope and the like, for a dependence on the scale factor.

# The source of S and R: halo (this package's halo model, not the paper's network), bacco (the
# paper's), tng, a folder of weights, an .npz table, or {power: ..., bispectrum: ...}.
response: halo
# Allow a prior that is wider than the model's range; points outside it are then rejected.
accept_truncation: false
speed: 1000
# Other likelihoods get the Boltzmann code's nonlinear P(k) from here, times S.
provides: [Pk_grid, Pk_interpolator]
# If they ask for it past the response's last redshift: refuse, or hold S at its last value.
beyond_range: refuse

# The priors are Table 2 of Burger et al. (2025), cut to the response's range.
# Chains start near its Table 4.
params:
  log_mc:
    prior: {min: 10, max: 16}
    ref: {dist: norm, loc: 14, scale: 0.02}
    proposal: 0.1
    latex: \log_{10} M_\mathrm{c}
  log_m1:
    prior: {min: 9, max: 13}
    ref: {dist: norm, loc: 11, scale: 0.02}
    proposal: 0.3
    latex: \log_{10} M_1
  log_beta:
    prior: {min: -1, max: 0.7}
    ref: {dist: norm, loc: -0.35, scale: 0.01}
    proposal: 0.1
    latex: \log_{10} \beta
  log_eta:
    prior: {min: -0.7, max: 0.2}
    ref: {dist: norm, loc: -0.35, scale: 0.01}
    proposal: 0.05
    latex: \log_{10} \eta
  log_theta_inn:
    prior: {min: -2, max: 0}
    ref: {dist: norm, loc: -1, scale: 0.01}
    proposal: 0.1
    latex: \log_{10} \theta_\mathrm{inn}
