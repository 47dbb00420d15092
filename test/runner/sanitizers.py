"""What the sanitizers need. Each has a build of the whole tree, in a folder of its name."""

import platform
from functools import cache

from execute import succeeds

FLAGS = {
    "asan": "-fsanitize=address,undefined -fno-sanitize-recover=all",
    "tsan": "-fsanitize=thread",
}

# The sanitizers' fixed shadow memory collides with the mappings of a kernel that randomizes more
# than 28 address bits.
FIXED_ADDRESSES = ["setarch", platform.machine(), "--addr-no-randomize"]


@cache
def sanitizer_prefix() -> list[str]:
    # A container may forbid the personality call; most kernels then work without it.
    return FIXED_ADDRESSES if succeeds([*FIXED_ADDRESSES, "true"]) else []
