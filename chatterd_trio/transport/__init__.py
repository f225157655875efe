"""Streams of bytes between two hosts, and who is at the other end. It knows nothing of links.

address, dialling                      where a peer is, and trying each of those places
tcp, unix                              the networks
prompt_stream, tcp_stream, tls_stream  their streams
tls                                    the handshake: start here for who a peer is
keyfiles, keygen, certificates         key files: reading them, making them, and what they say
trust, names, revocation, signatures   who is let in: by name, by fingerprint and by CRL
"""
