"""The outer loops and their proofs, written once for every backend."""
