"""Interleaved runs, in which systems alternate so that changes in machine load affect all of them.

A system is a picklable function that runs in its own process and takes the keyword argument
`end_round`. It calls `end_round()` after each unit of timed work, such as an optimizer step, and
that call blocks until the system's next round.
"""

import multiprocessing
import sys
from contextlib import redirect_stdout
from time import perf_counter

import psutil
import torch
from harness import MEMORY_POLL_SECONDS


def run_interleaved(systems, schedule, warmup_round_count=0):
    """Run one round for each system name in schedule, then kill the processes.

    Before the schedule, all systems run warmup_round_count untimed rounds concurrently.

    Returns a record for each name in systems, with the "seconds" of each round and the peak
    memory in "gigabytes". If a system returns a dict within its rounds, its record includes it.
    """
    context = multiprocessing.get_context("spawn")
    processes = {}
    pipes = {}
    for name, system in systems.items():
        pipes[name], child_pipe = context.Pipe()
        process = context.Process(target=_run_system, args=(system, child_pipe), daemon=True)
        process.start()
        child_pipe.close()
        processes[name] = psutil.Process(process.pid)
    _run_warmup_rounds(pipes.values(), warmup_round_count)

    records = {name: {"system": name, "seconds": [], "gigabytes": 0} for name in systems}
    for name in schedule:
        record = records[name]
        start_time = perf_counter()
        pipes[name].send(None)
        while not pipes[name].poll(MEMORY_POLL_SECONDS):
            gigabytes = processes[name].memory_info().rss / 1e9
            record["gigabytes"] = max(record["gigabytes"], gigabytes)
        record |= pipes[name].recv()
        record["seconds"].append(perf_counter() - start_time)
    for process in processes.values():
        process.kill()
    return records


def _run_warmup_rounds(pipes, round_count):
    for pipe in pipes:
        for _ in range(round_count):
            pipe.send(None)
    for pipe in pipes:
        for _ in range(1 + round_count):  # The first message signals that the imports are done.
            pipe.recv()


def _run_system(system, pipe):
    def end_round(result=None):
        if torch.accelerator.is_available():
            torch.accelerator.synchronize()
        pipe.send(result or {})
        pipe.recv()

    end_round()
    with redirect_stdout(sys.stderr):
        end_round(system(end_round=end_round))
