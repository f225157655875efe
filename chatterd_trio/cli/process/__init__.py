"""What belongs to the whole process: its standard descriptors, its allocator and its collector."""
