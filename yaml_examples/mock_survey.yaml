# The catalogue that mock_survey.py writes, and what is measured on it:
#   bcm measure galaxies mock_survey.yaml -o mock_survey.npz
catalogue:
  file: mock_survey.fits
  weights: weight
  bins: bin
  units: degrees
  signs: [1, 1]

sources: {file: tomographic_nz.txt}
xi_plus: {min: 5, max: 80, bins: 4}
xi_minus: {min: 5, max: 80, bins: 4}
map2: [5, 10, 20]

# The mocks are Gaussian fields with this point's spectra, and the covariance is computed at it.
cosmology: {Omega_m: 0.3, S8: 0.8}
baryons: null
covariance: gaussian
accuracy: 1
