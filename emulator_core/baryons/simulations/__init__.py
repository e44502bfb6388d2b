"""S and R as hydrodynamical simulations measure them."""
