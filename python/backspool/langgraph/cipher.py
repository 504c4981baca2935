"""Lets encrypted values be shared, though a cipher never gives the same bytes twice."""

from collections import OrderedDict
from hashlib import blake2b
from threading import Lock

from langgraph.checkpoint.serde.base import CipherProtocol

_BUDGET = 64 << 20
# Equal ciphertexts show that values are equal, which for one as short as a flag gives it away.
_SHORTEST = 64


class RememberingCipher:
    """Reuses the ciphertext of what it has lately encrypted or decrypted."""

    def __init__(self, cipher: CipherProtocol) -> None:
        self._cipher, self._lock, self._size = cipher, Lock(), 0
        self._known: OrderedDict[bytes, tuple[str, bytes]] = OrderedDict()

    def encrypt(self, plaintext: bytes) -> tuple[str, bytes]:
        digest = blake2b(plaintext).digest()
        encrypted = self._known.get(digest) or self._cipher.encrypt(plaintext)
        if len(plaintext) >= _SHORTEST:
            self._remember(digest, encrypted)
        return encrypted

    def decrypt(self, ciphername: str, ciphertext: bytes) -> bytes:
        plaintext = self._cipher.decrypt(ciphername, ciphertext)
        if len(plaintext) >= _SHORTEST:
            self._remember(blake2b(plaintext).digest(), (ciphername, ciphertext))
        return plaintext

    def _remember(self, digest: bytes, encrypted: tuple[str, bytes]) -> None:
        # Never waited for, since a forked child could wait for ever. Forgetting only costs space.
        if not self._lock.acquire(blocking=False):
            return
        try:
            self._size += len(encrypted[1]) - len(self._known.pop(digest, ("", b""))[1])
            self._known[digest] = encrypted
            while self._size > _BUDGET:
                self._size -= len(self._known.popitem(last=False)[1][1])
        finally:
            self._lock.release()
