"""Random changes to bytes and to JSON, for fuzzing the parsers that are written in Python."""

import copy

ODD_BYTES = [b"", b"\0", b"\xff", b"\n", b"\r", b" ", b"\t", b"-", b"9" * 25, b"1e999", b"nan", "é".encode()]
ODD_BYTES += [bytes([each]) for each in b"\"',;:.[]{}<>/\\&#%"]
ODD_VALUES = [
    None,
    True,
    False,
    0,
    1,
    -1,
    0.5,
    1e300,
    float("nan"),
    float("inf"),
    2**31,
    2**63,
    2**64,
    10**400,
]
ODD_VALUES += ["", "a", "1", "-1", "\0", "\ud800", "../a", "a" * 300, [], [[]], [0], [""], {}, {"a": 0}]


def changed_bytes(data, rng):
    for _ in range(rng.randint(1, 3)):
        place, other = rng.randint(0, len(data)), rng.randint(0, len(data))
        piece = rng.choice(
            [rng.choice(ODD_BYTES), rng.randbytes(1), data[other : other + rng.randint(1, 40)]]
        )
        data = data[:place] + piece + data[place + rng.choice([0, 0, 1, 1, 4, 30, len(data)]) :]
    return data


def _places(node):
    keys = node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ()
    for key in keys:
        yield node, key
        yield from _places(node[key])


def changed_json(value, rng):
    root = [copy.deepcopy(value)]
    for _ in range(rng.choice([1, 1, 2])):
        places = list(_places(root))
        (parent, key), (other_parent, other_key) = rng.choice(places), rng.choice(places)
        choice = rng.randrange(6)
        if choice == 0 and parent is not root:
            del parent[key]
        elif choice == 1 and parent is not root and isinstance(parent, list):
            parent.insert(key, copy.deepcopy(parent[key]))
        elif choice == 2:
            parent[key] = copy.deepcopy(other_parent[other_key])
        elif choice == 3 and type(parent[key]) is int:
            parent[key] += rng.choice([-1, 1, -62, 62, 1000])
        else:
            parent[key] = copy.deepcopy(rng.choice(ODD_VALUES))
    return root[0]
