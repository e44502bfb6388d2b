# The data set of des_y3_xipm.ini. Python and `bcm` take this file as a data set too.
files: ${DES_Y3_DIR}/xipm.fits
# The file's own covariance is noisy, from 500 mocks, and has their pixels below 8 arcmin.
# This one has its variances above that, for which the area is 0.83 of the survey's.
analytic:
  area_deg2: 3450
  galaxies_per_arcmin2: [1.476, 1.479, 1.484, 1.461]
  sigma_e_per_component: [0.243, 0.262, 0.259, 0.301]
  cosmology: {Omega_m: 0.3, S8: 0.77}
