"""Prediction ids. An id holds what feedback needs, and is signed.

So any replica can check feedback at once, even on a prediction that was not recorded.
"""

import hashlib
import hmac
import random
import re
import struct
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable
from dataclasses import dataclass

PREFIX = "pred_"
ID = rf"{PREFIX}[A-Za-z0-9_-]{{44}}"
# The time, the version, a serial number, whether it abstained, whether the text is kept, and a
# checksum of the labels.
_FIELDS = struct.Struct(">dIQ??I")
_SIGNATURE_BYTES = 7


@dataclass(frozen=True)
class PredictionId:
    created: float
    version: int
    abstained: bool
    text_kept: bool
    checksum: int

    def gave(self, labels: Iterable[str]) -> bool:
        """Whether the prediction was exactly these labels."""
        return self.checksum == label_checksum(labels)


def label_checksum(labels: Iterable[str]) -> int:
    return zlib.crc32("\0".join(sorted(set(labels))).encode())


def new_ids(
    secret: str, created: float, version: int, answers: Iterable[tuple[bool, bool, int]]
) -> list[str]:
    """An id for each (abstained, text kept, label checksum) of one request."""
    key, ids = bytes.fromhex(secret), []
    for serial, answer in enumerate(answers, random.getrandbits(63)):
        fields = _FIELDS.pack(created, version, serial, *answer)
        ids.append(PREFIX + urlsafe_b64encode(fields + _signature(key, fields)).decode())
    return ids


def read_id(secret: str, id: str) -> PredictionId | None:
    """None unless the id was made with this secret."""
    if not re.fullmatch(ID, id):
        return None
    content = urlsafe_b64decode(id.removeprefix(PREFIX))
    fields, signature = content[: _FIELDS.size], content[_FIELDS.size :]
    if not hmac.compare_digest(signature, _signature(bytes.fromhex(secret), fields)):
        return None
    created, version, _, abstained, text_kept, checksum = _FIELDS.unpack(fields)
    return PredictionId(created, version, abstained, text_kept, checksum)


def _signature(key: bytes, fields: bytes) -> bytes:
    return hashlib.blake2b(fields, key=key, digest_size=_SIGNATURE_BYTES).digest()
