"""Benchmarks. `rows` says what is compared; `programs` holds both ends of each contender."""
