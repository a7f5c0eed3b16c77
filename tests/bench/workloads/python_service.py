"""Parses, copies and prints source code, 30 frames deep as in a framework, and prints its time."""
import argparse
import ast
import copy
import json
import sys
import time
from pathlib import Path

SOURCE = Path(argparse.__file__).read_text()


def handle() -> int:
    tree = copy.deepcopy(ast.parse(SOURCE))
    rows = [{"node": ast.dump(node), "text": ast.unparse(node)} for node in tree.body]
    return len(json.loads(json.dumps(rows)))


def middleware(depth: int) -> int:
    return middleware(depth - 1) if depth else handle()


start = time.perf_counter()
for _ in range(int(sys.argv[1])):
    middleware(30)
print(time.perf_counter() - start)
