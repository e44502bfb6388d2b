# The data set of des_y3_map3.ini. Python and `bcm` take this file as a data set too.
files: ${DES_Y3_DIR}/map3.fits
sources:
  file: ${DES_Y3_DIR}/xipm.fits
  table: nz_source
# The three-point function that the values were summed from, and its pixels.
map3_range: {min: 0.5, max: 80, bins: 20, cut: 8, angle_bins: 100}
map3_nside: 1024
