# The data set of des_y3_xipm.ini. Python and `bcm` take this file as a data set too.
files: ${DES_Y3_DIR}/xipm.fits
# Its header does not say so, but the covariance has the sampling noise of 500 mocks.
n_mocks: 500
