"""Numbers that kernels can run on besides floats: SIMD lanes and double-double."""
