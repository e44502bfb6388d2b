# DES Y3's cosmic shear, with DES's cuts and priors and halo baryons.
#   export DES_Y3_DIR=FOLDER      (docs/des_y3.md says where to get the files)
#   cobaya-run des_y3_xipm.yaml && bcm plot des_y3_xipm.yaml
output: chains/des_y3_xipm

theory:
  bcm_likelihood.cobaya.Gravity:
  bcm_likelihood.cobaya.Feedback:
    response: halo

likelihood:
  bcm_likelihood.cobaya.Lensing:
    data_file:
      files: ${DES_Y3_DIR}/xipm.fits
      # The file's own covariance is noisy, from 500 mocks, and has their pixels below 8 arcmin.
      # This one has its variances above that, for which the area is 0.83 of the survey's.
      analytic:
        area_deg2: 3450
        galaxies_per_arcmin2: [1.476, 1.479, 1.484, 1.461]
        sigma_e_per_component: [0.243, 0.262, 0.259, 0.301]
        cosmology: {Omega_m: 0.3, S8: 0.77}
    # With null, all scales are fitted.
    scale_cuts: ${DES_Y3_DIR}/scale_cuts.txt

params:
  Omega_m: {prior: {min: 0.1, max: 0.5}, ref: {dist: norm, loc: 0.28, scale: 0.01}, proposal: 0.01, latex: '\Omega_\mathrm{m}'}
  S8: {prior: {min: 0.7, max: 0.84}, ref: {dist: norm, loc: 0.78, scale: 0.005}, proposal: 0.005, latex: S_8}
  h: {prior: {min: 0.55, max: 0.91}, ref: {dist: norm, loc: 0.7, scale: 0.01}, proposal: 0.03}
  Omega_b: {prior: {min: 0.03, max: 0.07}, ref: {dist: norm, loc: 0.05, scale: 0.001}, proposal: 0.005, latex: '\Omega_\mathrm{b}'}
  n_s: {prior: {min: 0.87, max: 1.07}, ref: {dist: norm, loc: 0.96, scale: 0.005}, proposal: 0.02}
  m_nu: {prior: {min: 0.06, max: 0.6}, ref: {dist: norm, loc: 0.2, scale: 0.01}, proposal: 0.1, latex: 'm_\nu'}
  sigma8: {latex: '\sigma_8'}
  A_ia: {prior: {min: -5, max: 5}, ref: {dist: norm, loc: 0.3, scale: 0.05}, proposal: 0.2, latex: 'A_\mathrm{IA}'}
  alpha_ia: {prior: {min: -5, max: 5}, ref: {dist: norm, loc: 0, scale: 0.1}, proposal: 1, latex: '\alpha_\mathrm{IA}'}
  z_pivot: 0.62
  dz_1: {prior: {dist: norm, loc: 0, scale: 0.018}, proposal: 0.018}
  dz_2: {prior: {dist: norm, loc: 0, scale: 0.015}, proposal: 0.015}
  dz_3: {prior: {dist: norm, loc: 0, scale: 0.011}, proposal: 0.011}
  dz_4: {prior: {dist: norm, loc: 0, scale: 0.017}, proposal: 0.017}
  m_1: {prior: {dist: norm, loc: -0.0063, scale: 0.0091}, proposal: 0.0091}
  m_2: {prior: {dist: norm, loc: -0.0198, scale: 0.0078}, proposal: 0.0078}
  m_3: {prior: {dist: norm, loc: -0.0241, scale: 0.0076}, proposal: 0.0076}
  m_4: {prior: {dist: norm, loc: -0.0369, scale: 0.0076}, proposal: 0.0076}

sampler:
  mcmc:
    Rminus1_stop: 0.05
    learn_proposal_Rminus1_max_early: 100
    measure_speeds: false
    seed: 1
