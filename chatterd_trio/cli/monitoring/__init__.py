"""What a long run needs beside its work: metrics, systemd, progress and garbage collection."""
