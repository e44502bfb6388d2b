# See nautilus.Sampler and its run method. The paper used 2000 live points.
n_live: 2000
n_networks: 4
f_live: 0.01
# The effective sample size at which to stop.
n_eff: 10000
# Leaving out the points of the exploration makes the evidence unbiased.
discard_exploration: true
# Stop after this many evaluations; the run can then be resumed.
n_like_max: .inf
seed: null
