"""Linear solvers for policy evaluation: dense, sparse LU and Krylov."""
