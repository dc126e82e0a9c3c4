"""Serves the stand-in on the given loopback port until it is killed, for the benchmark."""

import sys
import threading
from contextlib import nullcontext

from tests.nebula.stand_in.front import Front
from tests.nebula.stand_in.graph import MemoryGraph

graph = MemoryGraph()
Front(lambda: nullcontext(graph), port=int(sys.argv[1]))
threading.Event().wait()
