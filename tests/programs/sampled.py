"""Python programs that import nothing of Wakeline's."""

import concurrent.futures
import ctypes
import multiprocessing
import os
import sys
import threading
import time


def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(200_000))  # @spin


class Solver:
    def größe(self):
        spin(0.4)  # @method

    def doze(self):
        time.sleep(0.3)  # @sleep


def steps():
    yield Solver().größe()


def compare(_a, _b):
    spin(0.3)
    return 0


def sort_in_c(callback):
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, callback)  # @qsort


def stacks():
    list(steps())
    Solver().doze()
    sort_in_c(ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare))
    thread = threading.Thread(target=in_thread)
    thread.start()
    thread.join()


def in_thread():
    spin(0.2)


def descend(depth):
    return depth and descend(depth - 1) + sum(1 for _ in range(3))


def churn():
    for depth in range(40_000):
        descend(depth % 40)


def fail(how):
    if how == "segv":
        ctypes.string_at(0)  # @segv
    if how == "raise":
        raise ValueError("diverged: größe")  # @raise
    if how == "exit":
        sys.exit(3)  # @exit
    if how == "quit":
        os._exit(3)  # @quit
    if how == "interrupt":
        raise KeyboardInterrupt  # @interrupt


def pool(how):
    with concurrent.futures.ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as workers:
        list(workers.map(fail, ["", how]))


def process(how, method):
    worker = multiprocessing.get_context(method).Process(target=fail, args=[how])
    worker.start()
    worker.join()


def survive():
    for how in ["raise", "exit"]:
        try:
            fail(how)
        except (ValueError, SystemExit):
            __import__("traceback").print_exc()
    print(sorted(sys.modules), sys.excepthook is sys.__excepthook__, sys.exit)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
