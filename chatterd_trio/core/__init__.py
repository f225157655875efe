"""Every decision about delivery, as plain objects: no I/O, clocks or Trio."""
