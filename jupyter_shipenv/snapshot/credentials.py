"""Keeps the user's credentials out of a shipment."""

from __future__ import annotations

import os
import re
from collections.abc import Container
from pathlib import Path

from ..cache import FileMemo
from ..model import FOLDER, LINK, Entry

_BY_NAME = re.compile(
    r"""/(
        [._]netrc | \.?(conda|mamba)rc | \.?condarc\.d/[^/]+ | pip\.(conf|ini) | \.?pypirc | \.npmrc | uv\.toml
        | \.env(\.(?!example$|sample$|template$)[^/]+)? | \.envrc | \.git | \.git-credentials | \.pgpass | \.my\.cnf
        | \.s3cfg | \.boto | \.databrickscfg | kaggle\.json | (huggingface|\.?hf[^/]*)/token | stored_tokens
        | id_(rsa|dsa|ecdsa|ed25519) | krb5cc_[^/]* | [^/]+\.(keytab|p12|pfx|ppk)
        | \.(bash|zsh|python)_history | application_default_credentials\.json
    )$""",
    re.X,
)
_MAY_HOLD_A_KEY = re.compile(r"/([^/.]+|[^/]+\.(pem|key|p8|json|txt|asc))$")
_KEY = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY( BLOCK)?-----|\Ahf_[A-Za-z0-9]{20,}\s*\Z")
_KEY_BYTES = range(20, 32_000)
_NAMES_PACKAGE_URLS = re.compile(r"/conda-meta/([^/]+\.json|history|pinned)$|-info/direct_url\.json$")
_URL = re.compile(rb"""://[^\s"']+""")
_URL_SECRETS = re.compile(rb"(?<=//)(?!git@)[^/@]+@|(?<=/)t/[\w-]+/|\?[^#]*")


def hold_back(
    entries: dict[str, Entry], owned: Container[str], memo: FileMemo[bytes | bool]
) -> dict[str, str]:
    """Remove credentials from `entries`, and return what was held back and why. A package's own files stay."""
    held_back = {}
    for place, entry in list(entries.items()):
        if entry.kind in (LINK, FOLDER):
            continue
        if ("/conda-meta/" in place or place.endswith("url.json")) and _NAMES_PACKAGE_URLS.search(place):
            clean = memo.get(entry, _without_tokens)
            if isinstance(clean, bytes):
                entries[place] = entry._replace(size=len(clean), content=clean)
                held_back[entry.source] = "a token in a package's URL (the rest of the file ships)"
        elif place not in owned and not _was_named_by_the_user(place):
            # A link that was followed has two names.
            if _BY_NAME.search(place) or _BY_NAME.search(entry.source):
                held_back[entry.source] = "may hold credentials"
                del entries[place]
            elif (
                entry.size in _KEY_BYTES
                and _MAY_HOLD_A_KEY.search(entry.source)
                and memo.get(entry, _holds_key)
            ):
                held_back[entry.source] = "a private key or a token"
                del entries[place]
    return held_back


def _was_named_by_the_user(place: str) -> bool:
    return os.path.dirname(place) == "data"


def _holds_key(source: str) -> bool:
    return bool(_KEY.search(Path(source).read_bytes()))


def _without_tokens(source: str) -> bytes | bool:
    content = Path(source).read_bytes()
    clean = _URL.sub(lambda url: _URL_SECRETS.sub(b"", url[0]), content)
    return clean != content and clean
