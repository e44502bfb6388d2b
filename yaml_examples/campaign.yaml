# Sections 2-4 of the paper on a toy box that is made on the spot:
#   bcm campaign campaign.yaml -o campaign          (or under mpirun; run it again to resume)
#   bcm train campaign/s_table.npz campaign/r_table.npz -o campaign/response --steps 15000
# It also writes the gravity-only P and B, which with real boxes train a correction to gravity.

simulation:
  # TheOne of the paper's Table 1.
  cosmology: {Omega_m: 0.307, Omega_b: 0.048, sigma8: 0.9, h: 0.68, n_s: 0.96}
  box_size: 80
  # A snapshot from after today stands for the most clustered nodes.
  toy: {particles: 400000, z: [-0.4, -0.2, 0, 0.2, 0.45, 0.7, 1, 1.4, 1.8, 2.3, 2.9, 3.6]}
  # For your own simulation, list its snapshots instead. Two at one redshift are a pair.
  # snapshots:
  #   - {particles: run_a/snap_010.0.hdf5, haloes: run_a/fof_subhalo_tab_010.0.hdf5}
  #   - {particles: run_b/snap_010.0.hdf5, haloes: run_b/fof_subhalo_tab_010.0.hdf5}

nodes: 1000
# [low, high], or one number. These, and the five baryon parameters' defaults, are the paper's
# Table 2, but for the earliest times.
parameters:
  Omega_m: [0.23, 0.40]
  Omega_b: [0.04, 0.06]
  sigma8: [0.73, 0.9]
  a: [0.4, 1]

measurement:
  n_mesh: 64
  foldings: [1, 4]
  shells: {count: 10, spacing: log}
  power_shells: {count: 20, spacing: log}
  scheme: cic
