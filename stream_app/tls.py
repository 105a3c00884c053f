"""The TLS settings of every connection that Treewire opens."""

import ssl
from pathlib import Path


def client_context(authorities: str | Path | None = None) -> ssl.SSLContext:
    """Verifies certificates and host names, against the system's authorities or these."""
    context = ssl.create_default_context(cafile=authorities)
    # Python 3.13 began to refuse an authority that has no key usage extension, as those from a
    # plain `openssl req -x509` do. Kafka's own clients and earlier Pythons accept it.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
