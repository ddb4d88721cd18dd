"""Ids that follow from content alone, so that a replay gives the same ones."""

from hashlib import blake2b

MOST_TABLES = 64  # in one message


def digest(size: int, gambler_id: str, visit_start: int, fingerprint: int, roll: int) -> bytes:
    return blake2b(f"{visit_start} {fingerprint} {roll} {gambler_id}".encode(), digest_size=size).digest()
