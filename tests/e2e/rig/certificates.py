"""Keys and certificates that no relay made."""

from datetime import datetime, timedelta, timezone

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM


def _name(text):
    return x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, text)])


def new_key():
    return ec.generate_private_key(ec.SECP256R1())


def key_pem(key):
    return key.private_bytes(PEM, serialization.PrivateFormat.PKCS8,
                             serialization.NoEncryption()).decode()


def certificate_request(key, name):
    """In DER. It asks for more than a peer may have."""
    return (x509.CertificateSigningRequestBuilder().subject_name(_name(name))
            .add_extension(x509.BasicConstraints(True, None), True)
            .sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.DER))


class Authority:
    def __init__(self):
        self._key = new_key()
        self.pem = self._sign("Example authority", self._key, x509.BasicConstraints(True, None))

    def issue(self, name, expired=False):
        """{"key": PEM, "certificate": PEM} for a host or a person of this name."""
        key = new_key()
        names = x509.SubjectAlternativeName([x509.DNSName(name)])
        return {"key": key_pem(key), "certificate": self._sign(name, key, names, expired)}

    def _sign(self, name, key, extension, expired=False):
        now = datetime.now(timezone.utc)
        return (x509.CertificateBuilder()
                .issuer_name(_name("Example authority")).subject_name(_name(name))
                .public_key(key.public_key()).serial_number(x509.random_serial_number())
                .not_valid_before(now - timedelta(days=2))
                .not_valid_after(now + timedelta(days=-1 if expired else 1))
                .add_extension(extension, isinstance(extension, x509.BasicConstraints))
                .sign(self._key, hashes.SHA256()).public_bytes(PEM).decode())
