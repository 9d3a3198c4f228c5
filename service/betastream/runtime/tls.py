"""What every TLS connection of betastream asks of a certificate."""

import ssl
from pathlib import Path

from betastream.runtime.errors import UserError

EXCLUDED_CHECKS = ssl.VERIFY_X509_STRICT
"""From 3.13 on, Python refuses a private authority that lacks the key usage extension. Kafka's own clients do not.

The chain of trust and the host's name are still checked.
"""


def tls_context(section: str, ca_file: Path | None, cert_file: Path | None, key_file: Path | None) -> ssl.SSLContext:
    """For the files that are set in that section of the settings. Raises UserError if one cannot be used."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise UserError(f"{section}.ca_file must hold certificates as PEM: {error}") from None
    try:
        if cert_file:
            # Without a password given, an encrypted key would have OpenSSL ask for one on the terminal.
            context.load_cert_chain(cert_file, key_file, password="")
    except OSError as error:
        raise UserError(f"{section}.cert_file and key_file must be a PEM pair, the key unencrypted: {error}") from None
    context.verify_flags &= ~EXCLUDED_CHECKS
    return context
