# From a shear catalogue to a data set, with its null tests:
#   bcm measure galaxies galaxies.yaml -o galaxies.npz    (or under mpirun; run it again to resume)
# Put in the names of your own file and columns.

catalogue:
  file: shear.fits        # or .hdf5 or .parquet; a list or a pattern joins several files
  ra: ra
  dec: dec
  units: degrees
  e1: e1
  e2: e2
  signs: [1, 1]           # the factors on e1 and e2 that make x point west and y north
  weights: weight
  # bins: tomo_bin        # numbered from 1; or say which values count: bin_labels: [0, 1, 2, 3]
  # response: [R11, R22]  # or numbers, 1 + m for each bin

# Without mocks, the covariance is analytic, on the catalogue's footprint and with its noise.
# mocks: {file: "mocks/*.fits"}

# As for `bcm mock`. For your own n(z): {file: nz.txt}
sources: {z0: 0.6363961030678928, alpha: 2, beta: 1.5, z_max: 3}
xi_plus: {min: 2, max: 60, bins: 8}
xi_minus: {min: 2, max: 60, bins: 8}
map3: [4, 8, 16]
accuracy: 1
