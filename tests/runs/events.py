"""Reading TensorBoard's events without protobuf."""

import struct


def read_events(run):
    """The run's scalars, as (step, name, value)."""
    found = []
    for path in sorted((run / "tb_logs").iterdir()):
        content = path.read_bytes()
        while content:
            (size,) = struct.unpack("Q", content[:8])
            event, content = _fields(content[12 : 12 + size]), content[16 + size :]
            if 5 in event:  # a summary, which holds one value
                value, step = _fields(_fields(event[5])[1]), event.get(2, 0)
                (number,) = struct.unpack("<f", value[2])
                found.append((step - (step >> 63 << 64), value[1].decode(), number))
    return found


def _fields(message):
    """By their numbers: an integer, or else bytes."""
    fields, rest = {}, iter(message)
    for tag in rest:
        kind = tag & 7
        size = {1: 8, 5: 4}.get(kind) or _integer(rest)
        fields[tag >> 3] = bytes(next(rest) for _ in range(size)) if kind else size
    return fields


def _integer(rest):
    byte = next(rest)
    return byte if byte < 128 else byte - 128 + (_integer(rest) << 7)
