"""`opconform sweep` beside its floor: the kernel and its float64 truth on the same inputs, and nothing else.

python benchmarks/sweep.py [I/N]        (POSIX only; I/N times one shard, such as 1/7)
"""

import sys
import time

import numpy as np
from opconform.conformance.sweep.blocks import BLOCKS
from timing import command

CHUNK = 1 << 14
"""The size at which the floor is lowest."""
BLOCK = 2**32 // BLOCKS


def floor_seconds(function: np.ufunc, blocks: range) -> float:
    steps, started = np.arange(CHUNK, dtype=np.uint32), time.process_time()
    with np.errstate(all="ignore"):
        for block in blocks:
            for start in range(block * BLOCK, (block + 1) * BLOCK, CHUNK):
                x = (steps + np.uint32(start)).view(np.float32)
                function(x)
                function(x.astype(np.float64))
    return time.process_time() - started


def main(shard: str = "1/1") -> None:
    number, count = map(int, shard.split("/"))
    blocks = range(number - 1, BLOCKS, count)
    print(f"{'':6}{'floor':>12}{'sweep':>12}{'ratio':>8}{'on the clock':>14}")
    for op in ("sqrt", "exp"):
        floor = floor_seconds(getattr(np, op), blocks)
        run = command("sweep", "-b", "numpy", "--op", op, "--dtype", "float32", "--shard", shard)
        each = (f"{seconds / len(blocks) / BLOCK * 1e9:9.1f} ns" for seconds in (floor, run.cpu))
        print(f"{op:6}{''.join(each)}{run.cpu / floor:7.1f}x{run.wall:12.0f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
