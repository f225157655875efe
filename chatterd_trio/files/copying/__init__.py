"""One big file, copied on a stream of its own, so that it goes on after either end has restarted.

sender                                  receiver
the offer: size, time, first bytes ──▶
                                   ◀──  how much it has on disk, and the checksum of that
where it starts: there, or at 0    ──▶
the rest, and the whole's checksum ──▶
                                   ◀──  one byte, when all is on disk and the checksums agree

exchange, sender, receiver   what both ends share, and each of them
"""
