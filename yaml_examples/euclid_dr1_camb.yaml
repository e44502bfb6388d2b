# The Euclid DR1 likelihood on CAMB's linear spectrum. Any other likelihood that is added here
# gets CAMB's nonlinear P(k) times S.
output: chains/euclid_dr1_camb

theory:
  camb:
    extra_args: {halofit_version: takahashi}
  bcm_likelihood.cobaya.BoltzmannGravity:
  bcm_likelihood.cobaya.Feedback:

likelihood:
  bcm_likelihood.cobaya.Lensing:
    data_file: euclid_dr1
    # With host, P is CAMB's own nonlinear spectrum, times S.
    gravity: nbody

params:
  omch2:
    prior: {min: 0.09, max: 0.16}
    ref: 0.11937
    proposal: 0.0005
  sigma8:
    prior: {min: 0.7, max: 0.95}
    ref: 0.807
    proposal: 0.001
  ombh2: 0.022539
  H0: 68.1
  ns: 0.967
  mnu: 0
  S8:

sampler:
  mcmc:
    drag: true
    Rminus1_stop: 0.05
