"""What every TLS connection of betastream asks of a certificate."""

import ssl

EXCLUDED_CHECKS = ssl.VERIFY_X509_STRICT
"""From 3.13 on, Python refuses a private authority that lacks the key usage extension. Kafka's own clients do not.

The chain of trust and the host's name are still checked.
"""
