"""Wall time, CPU time and peak memory of a whole family of processes. Linux only: it reads /proc."""

import re
import resource
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from devtools.process import Process

Family = Callable[[], list[psutil.Process]]


@dataclass(frozen=True)
class Cost:
    wall: float
    client_cpu: float
    server_cpu: float
    peak_mb: float
    """The largest that any one client process got."""

    def times(self, factor: float) -> "Cost":
        return Cost(self.wall * factor, self.client_cpu * factor, self.server_cpu * factor, self.peak_mb)


def cpu_seconds(processes: Sequence[Process]) -> float:
    """Of these long-running processes and their descendants, living or ended."""
    total = 0.0
    for member in (member for process in processes for member in process.family()):
        with suppress(psutil.NoSuchProcess):
            total += sum(member.cpu_times()[:4])
    return total


class Watch(threading.Thread):
    """Samples a family of processes, to see also those that end before their ancestor could ask."""

    def __init__(self, family: Family) -> None:
        super().__init__(daemon=True)
        self.peak_mb = 0.0
        self.cpu: dict[int, float] = {}
        self._family, self._done = family, threading.Event()
        self.start()

    def run(self) -> None:
        pause = 0.02
        while not self._done.wait(pause):
            pause = min(pause * 1.5, 0.25)
            with suppress(psutil.NoSuchProcess, OSError):
                for member in self._family():
                    self.cpu[member.pid] = sum(member.cpu_times()[:2])
                    if peak := re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{member.pid}/status").read_text()):
                        self.peak_mb = max(self.peak_mb, int(peak[1]) / 1024)

    def finish(self) -> None:
        self._done.set()
        self.join()


def _cpu_of_ended_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_command(command: Sequence[str | Path], env: Mapping[str, str], servers: Sequence[Process]) -> Cost:
    server_cpu, client_cpu, started = cpu_seconds(servers), _cpu_of_ended_children(), time.perf_counter()
    with psutil.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
        watch = Watch(lambda: [child, *child.children(recursive=True)])
        output, _ = child.communicate()
    wall = time.perf_counter() - started
    watch.finish()
    if child.returncode:
        raise RuntimeError(
            f"{' '.join(map(str, command[:3]))} exited with {child.returncode}:\n{output[-3000:]}"
        )
    # The kernel's sum is exact but leaves out a fork server's children; the samples include them.
    client_cpu = max(_cpu_of_ended_children() - client_cpu, sum(watch.cpu.values()))
    return Cost(wall, client_cpu, cpu_seconds(servers) - server_cpu, watch.peak_mb)


def time_call(work: Callable[[], object], clients: Sequence[Process], servers: Sequence[Process]) -> Cost:
    """For work that long-running `clients` do on our behalf."""
    server_cpu, client_cpu, started = cpu_seconds(servers), cpu_seconds(clients), time.perf_counter()
    watch = Watch(lambda: [member for client in clients for member in client.family()])
    try:
        work()
    finally:
        wall = time.perf_counter() - started
        watch.finish()
    return Cost(wall, cpu_seconds(clients) - client_cpu, cpu_seconds(servers) - server_cpu, watch.peak_mb)
