# Parameters: Omega_m, Omega_b, h, n_s, and one of sigma8, S8 and A_s.
# Optional: m_nu (0 eV), w0 (-1) and wa (0). Derived: the other amplitudes and sigma8_cold.

# Allow a prior that is wider than the model's range; points outside it are then rejected.
accept_truncation: false
speed: 600
