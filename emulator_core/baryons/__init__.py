"""The baryonification of Arico et al. (2021), and its response in a halo model."""
