"""Long runs whose output must be exact. scripts/soak lists them."""
