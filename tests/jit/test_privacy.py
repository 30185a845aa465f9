"""Windows's access lists, which wine reduces to Unix modes, are tried here as bytes."""

import struct

import pytest

from stridewise._jit.privacy import only_user_writes

USER, OTHER = "5-21-7-8-9-1001", "5-21-7-8-9-1002"
SYSTEM, ADMINISTRATORS, OWNER_RIGHTS, EVERYONE, SIGNED_IN = "5-18", "5-32-544", "3-4", "1-0", "5-11"
FULL, MODIFY, READ, ADD_FILE, CHANGE_PERMISSIONS = 0x1F01FF, 0x1301BF, 0x1200A9, 0x2, 0x40000
ALLOW, DENY = 0, 1
PROFILE = [(ALLOW, FULL, SYSTEM), (ALLOW, FULL, ADMINISTRATORS), (ALLOW, FULL, USER)]


def sid(text):
    authority, *parts = map(int, text.split("-"))
    return struct.pack(f"<BB5xB{len(parts)}I", 1, len(parts), authority, *parts)


def descriptor(owner, entries):
    header = struct.pack("<BxH4I", 1, 0x8004, 20, 0, 0, 0 if entries is None else 20 + len(sid(owner)))
    packed = [
        struct.pack("<BxHI", kind, 8 + len(sid(who)), mask) + sid(who) for kind, mask, who in entries or []
    ]
    return (
        header
        + sid(owner)
        + struct.pack("<BxHH2x", 2, 8 + sum(map(len, packed)), len(packed))
        + b"".join(packed)
    )


@pytest.mark.parametrize(
    ("owner", "entries", "private"),
    [
        (USER, PROFILE, True),
        (ADMINISTRATORS, [*PROFILE[:2], (ALLOW, FULL, OWNER_RIGHTS)], True),
        (USER, [(DENY, FULL, OTHER), *PROFILE, (ALLOW, READ, EVERYONE)], True),
        (USER, [*PROFILE, (ALLOW, MODIFY, SIGNED_IN)], False),
        (USER, [*PROFILE, (ALLOW, ADD_FILE, OTHER)], False),
        (USER, [(ALLOW, CHANGE_PERMISSIONS, OTHER), *PROFILE], False),
        (OTHER, PROFILE, False),
        (USER, None, False),
    ],
)
def test_access_lists(owner, entries, private):
    assert only_user_writes(descriptor(owner, entries), sid(USER)) == private
