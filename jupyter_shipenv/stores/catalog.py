"""What lies where in a store.

layers/<name>.tar.gz      a layer or a launcher, never changed once stored
layers/<name>.json.gz     the layer's listing
shipments/<id>.json       a manifest
uses/<lineage>/<id>       empty; its time is the shipment's last use. A lineage is one prefix.
uses/<lineage>/<name>     the record of a layer that is in no manifest yet
jars/<name>.tar           Spark's jars; their last use is uses/jars/<name>
runs/<token>/             the mailbox of a cell or script that runs in a process of its own
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TypeVar

from ..cache import Cache, digest
from ..errors import BadInput
from ..model import Layer, Manifest
from . import manifests
from .base import Store

T = TypeVar("T")
U = TypeVar("U")

_RECENT_SHIPMENTS = 5
_UNFINISHED_LAYERS = 64


def layer_path(layer: Layer) -> str:
    return f"layers/{layer.name}.tar.gz"


def in_parallel(function: Callable[[T], U], items: Iterable[T]) -> list[U]:
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(function, items))


class Catalog:
    def __init__(self, store: Store, cache: Cache) -> None:
        self.store = store
        self._cache = cache

    def _uses(self, prefix: str) -> str:
        return f"uses/{digest(prefix)[:12]}"

    def manifest(self, shipment_id: str) -> Manifest:
        """Raises `FileNotFoundError`."""
        path = f"shipments/{shipment_id}.json"
        return manifests.decode_manifest(self.store.read(path), f"{self.store.url}/{path}")

    def find(self, reference: str) -> Manifest:
        """Return the shipment that the user named."""
        if manifests.SHIPMENT_ID.fullmatch(reference):
            with suppress(FileNotFoundError):
                return self.manifest(reference)
        raise BadInput(
            f"There is no shipment {reference!r} in {self.store.url}.",
            cause="It was never stored there, or has been removed.",
            fix="See what there is: %shipenv list",
        )

    def recent(self, prefix: str) -> tuple[list[Manifest], list[Layer]]:
        """Return a prefix's last few shipments, newest first, and the layers of its unfinished packs."""
        folder = self._uses(prefix)
        names = [info.name for info in sorted(self.store.list(folder), key=lambda info: -info.modified)]

        def read(name: str) -> Manifest | Layer | None:
            with suppress(FileNotFoundError, manifests.Damaged):  # Then there is only less to reuse.
                if manifests.SHIPMENT_ID.fullmatch(name):
                    return self.manifest(name)
                return manifests.decode_layer(self.store.read(f"{folder}/{name}"), name)
            return None

        shipments = list(filter(manifests.SHIPMENT_ID.fullmatch, names))[:_RECENT_SHIPMENTS]
        records = in_parallel(
            read, shipments + list(filter(manifests.LAYER_NAME.fullmatch, names))[:_UNFINISHED_LAYERS]
        )
        return [item for item in records if isinstance(item, Manifest)], [
            item for item in records if isinstance(item, Layer)
        ]

    def listing(self, layer: Layer) -> bytes:
        """Return nothing if it is missing."""
        with suppress(FileNotFoundError):
            return self.store.read(f"layers/{layer.name}.json.gz")
        return b""

    def add_layer(self, layer: Layer, listing: bytes, prefix: str) -> None:
        """Record a layer that has just been stored, so that even an unfinished pack is of use."""
        self.store.write(f"layers/{layer.name}.json.gz", listing)
        self.store.write(f"{self._uses(prefix)}/{layer.name}", manifests.encode(layer))

    def publish(self, manifest: Manifest, finished: Sequence[Layer]) -> None:
        """`finished` are the layers whose own records the manifest now makes needless."""
        self.store.write(f"shipments/{manifest.id}.json", manifests.encode(manifest))
        self.record_use(manifest)
        in_parallel(
            self.store.delete, [f"{self._uses(manifest.facts.prefix)}/{layer.name}" for layer in finished]
        )

    def record_use(self, manifest: Manifest) -> None:
        self.store.write(f"{self._uses(manifest.facts.prefix)}/{manifest.id}")

    def faults(self, layers: Sequence[Layer]) -> dict[Layer, str]:
        """Return those of `layers` that are not as they were stored, and what is wrong with each."""
        faults = {}
        for layer, info in zip(layers, self.store.stat_all(list(map(layer_path, layers))), strict=True):
            if info is None:
                faults[layer] = "is missing"
            elif info.bytes != layer.bytes:
                faults[layer] = f"has {info.bytes:,} bytes, not {layer.bytes:,}"
            elif info.modified != layer.stored_at:
                faults[layer] = "was changed after it was stored"
        return faults
