# From maps to a data set, on lognormal maps that are made on the spot:
#   bcm measure sky sky.yaml -o sky.npz          (or under mpirun; run it again to resume)
# Lognormal maps have the model's C_ell but not its bispectrum, so fit only their second order.

# The data. For your own: {file: "shear_{bin}.fits", field: shear, shear_signs: [1, 1],
#                          weights: "counts_{bin}.fits", shape_noise: present}
maps: {lognormal: 1, nside: 256, shape_noise: add}
# The covariance. Without mocks it is analytic. For your own: {file: mock_folder}
# Mocks get the data's mask, weights and noise.
mocks: {lognormal: 12, nside: 256, patches: 19}

# As for `bcm mock`.
sources: {z0: 0.6363961030678928, alpha: 2, beta: 1.5, z_max: 3}
galaxies_per_arcmin2: 30
sigma_e_per_component: 0.3
xi_kappa: {min: 40, max: 160, bins: 3}
map2: [25, 40, 64]
map3: [25, 40, 64]
accuracy: 1
