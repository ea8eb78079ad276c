"""The interception CA, and how a client comes to trust it: only through its environment, on top of the usual roots."""

import os
import re
import ssl
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from hashlib import sha256
from pathlib import Path
from tempfile import NamedTemporaryFile

import certifi

from streamward.config.document import ConfigError
from streamward.net.local import CA_VARIABLES

# mitmproxy looks for the key and its certificate under this name.
_CA_FILE = "mitmproxy-ca.pem"
# Where distributions keep their roots. A Python that was built elsewhere does not know the place.
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")
_CERTIFICATE = re.compile(rb"-----BEGIN (?:TRUSTED )?CERTIFICATE-----[^-]+-----END (?:TRUSTED )?CERTIFICATE-----")


def prepare_ca(folder: Path, shared: bool = False, more_variables: Sequence[str] = ()) -> Path:
    """Makes a CA in `folder`, unless one is there. Returns the bundle that clients are to trust.

    A `shared` folder serves processes whose environments name different roots, so each bundle has its own name.
    `more_variables` may name further roots.
    """
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not (file := folder / _CA_FILE).exists():
            write_once(file, _new_ca())
        bundle = folder / "ca-bundle.pem"
        content = _bundled(_CERTIFICATE.findall(file.read_bytes()), bundle, more_variables)
        if shared:
            return write_once(bundle.with_stem(f"ca-bundle-{fingerprint(content)}"), content, 0o644)
        bundle.write_bytes(content)
        return bundle
    except OSError as error:
        raise ca_error(folder, error) from None


def ca_error(folder: Path, error: Exception) -> ConfigError:
    """Explains that the CA's folder cannot be used."""
    why = getattr(error, "strerror", None) or "its files are damaged"
    fix = "Empty that folder, or name another with `intercept.ca_dir`."
    return ConfigError(f"Cannot keep the interception CA in {folder}: {why}. {fix}")


def client_variables(proxy_url: str, bundle: Path) -> dict[str, str]:
    """Returns the variables for a client of `serve`. Without `http_proxy`, curl and git reach a dev server directly."""
    proxy = dict.fromkeys(("HTTPS_PROXY", "https_proxy", "HTTP_PROXY"), proxy_url)
    return proxy | {"NODE_USE_ENV_PROXY": "1"} | dict.fromkeys(CA_VARIABLES, str(bundle.resolve()))


def write_once(file: Path, content: bytes, mode: int = 0o600) -> Path:
    """Creates a file unless it exists. It appears whole, and of two processes that race the first wins."""
    if not file.exists():
        with NamedTemporaryFile(dir=file.parent, buffering=0) as draft, suppress(FileExistsError):
            draft.write(content)
            os.fchmod(draft.fileno(), mode)
            os.link(draft.name, file)
    return file


def fingerprint(content: bytes) -> str:
    """Returns a short name for some content."""
    return sha256(content).hexdigest()[:12]


def _new_ca() -> bytes:
    """Makes a CA's key and certificate. mitmproxy could, but it takes seconds to import."""
    from cryptography import x509
    from cryptography.hazmat.primitives.asymmetric import ec
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

    key, serial, now = ec.generate_private_key(ec.SECP256R1()), x509.random_serial_number(), datetime.now(UTC)
    # A name of its own, since clients look an issuer up by name, and one `run` may be inside another.
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, f"streamward {serial:x}")])
    unused = dict.fromkeys(("digital_signature", "content_commitment", "key_encipherment", "data_encipherment"), False)
    unused |= dict.fromkeys(("key_agreement", "encipher_only", "decipher_only"), False)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), serial)
        .not_valid_before(now - timedelta(days=2))
        .not_valid_after(now + timedelta(days=3650))
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(x509.KeyUsage(key_cert_sign=True, crl_sign=True, **unused), critical=True)
        .add_extension(x509.ExtendedKeyUsage([x509.oid.ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .sign(key, SHA256())
    )
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()) + certificate.public_bytes(Encoding.PEM)


def _bundled(own: list[bytes], earlier: Path, more_variables: Sequence[str]) -> bytes:
    """Adds all the roots that a client might have trusted before, since most of the variables replace them."""
    usual = (certifi.where(), ssl.get_default_verify_paths().openssl_cafile, *_SYSTEM_BUNDLES)
    named = (*usual, *map(os.environ.get, (*CA_VARIABLES, *more_variables)))
    places = [*filter(None, named), *filter(None, os.environ.get("SSL_CERT_DIR", "").split(os.pathsep))]
    found = (file for place in map(Path, places) for file in (place.glob("*") if place.is_dir() else [place]))
    files = sorted({file.resolve() for file in found if os.access(file, os.R_OK)} - {earlier.resolve()})
    roots = [root for file in files if file.is_file() for root in _CERTIFICATE.findall(file.read_bytes())]
    return b"\n".join([*dict.fromkeys(own + roots), b""])  # each once: every process parses them all
