"""The stored form of manifests and of the records of single layers."""

from __future__ import annotations

import json
import re
from dataclasses import asdict
from typing import Any

from ..errors import StoreError
from ..model import FORMAT_VERSION, Addition, Facts, Layer, Manifest, Root

SHIPMENT_ID = re.compile(r"[0-9a-f]{12}")
LAYER_NAME = re.compile(r"[0-9a-f]{12,64}-[0-9a-f]{8}")


class Damaged(StoreError):
    """A stored record that cannot be read."""


def encode(record: Manifest | Layer) -> bytes:
    return json.dumps({"format": FORMAT_VERSION, **asdict(record)}, indent=1).encode()


def decode_manifest(stored: bytes, where: str) -> Manifest:
    try:
        fields = _fields(stored, where)
        manifest = Manifest(
            **{
                **fields,
                "layers": tuple(map(_layer, fields["layers"])),
                "launcher": _layer(fields["launcher"]),
                "roots": tuple(Root(**root) for root in fields["roots"]),
                "additions": tuple(
                    Addition(**{**item, "variables": tuple(item["variables"])})
                    for item in fields["additions"]
                ),
                "facts": Facts(**fields["facts"]),
            }
        )
        if not SHIPMENT_ID.fullmatch(manifest.id):
            raise ValueError(f"{manifest.id!r} is not a shipment's id")
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise _damaged(where, error) from error
    return manifest


def decode_layer(stored: bytes, where: str) -> Layer:
    try:
        return _layer(_fields(stored, where))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise _damaged(where, error) from error


def _fields(stored: bytes, where: str) -> dict[str, Any]:
    fields: dict[str, Any] = json.loads(stored)
    version = fields.pop("format")
    if version > FORMAT_VERSION:
        raise StoreError(
            f"{where} has format {version}, and this jupyter-shipenv reads up to {FORMAT_VERSION}.",
            cause="A newer release wrote it.",
            fix="Upgrade jupyter-shipenv, or name another --store.",
        )
    return fields


def _layer(fields: dict[str, Any]) -> Layer:
    layer = Layer(**{**fields, "additions": tuple(fields["additions"])})
    if not LAYER_NAME.fullmatch(layer.name):  # It becomes a path.
        raise ValueError(f"{layer.name!r} is not a layer's name")
    return layer


def _damaged(where: str, error: Exception) -> Damaged:
    return Damaged(f"{where} is damaged.", f"{type(error).__name__}: {error}", "Pack the environment again.")
