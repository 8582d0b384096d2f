"""`wakeline.watch`, and how a Python program's failure is reported."""

import signal

import numpy as np
import pytest

import wakeline
from harness import labels, words
from python_programs import record_script

VIEWS = """
rng = np.random.default_rng(7)
types = "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 g c8 c16".split()
views = {}
for number in range(150):
    shape = rng.integers(1, 9, rng.integers(1, 5))
    whole = (100 * rng.random(shape)).astype(types[number % len(types)], order="CF"[number % 2])
    steps = rng.choice([1, 1, 2, 3, -1, -2], len(shape))
    part = whole[tuple(slice(rng.integers(n), None, s) for n, s in zip(shape, steps))]
    views[str(number)] = part.transpose(rng.permutation(len(shape)))
large = rng.random((1100, 1300))
fields = np.array([(1, 2.5), (3, 4.5)], dtype="i1,f8")
views |= {
    "large": large, "transposed": large.T, "inner": large[1:-1, 1:-1], "column": large[:, 0],
    "turned": large[::-1, ::-1].T, "empty": large[:0, ::2], "scalar": np.array(2.5),
    "broadcast": np.broadcast_to(np.arange(3), (4, 3)), "field": fields["f1"],
    "windows": np.lib.stride_tricks.sliding_window_view(np.arange(9), 3),
    "borrowed": np.frombuffer(bytearray(b"abcdef"), "u1")[::2],
}
"""


@pytest.mark.parametrize(
    ("option", "ending"),
    [("--dump", "ctypes.string_at(8)"), ("--snapshot=step", "os.kill(os.getpid(), 9)")],
)
def test_every_layout_comes_back_exactly(option, ending):
    watching = "for label, view in views.items(): wakeline.watch(view, label)\n"
    record_script(f"{VIEWS}{watching}with wakeline.region('step'): {ending}", option)
    expected = {"np": np}
    exec(VIEWS, expected)
    arrays = wakeline.open("run").arrays()
    assert list(arrays) == list(expected["views"])
    for label, view in expected["views"].items():
        np.testing.assert_array_equal(arrays[label], view, err_msg=label, strict=True)
    assert isinstance(arrays["large"], np.memmap)


def test_a_watch_lasts_as_long_as_the_memory_and_no_longer():
    run = record_script(
        """
        gone = wakeline.watch(np.ones(1 << 20), "gone")
        wakeline.watch(gone[::2], "view of gone")
        wakeline.watch(np.frombuffer(bytearray(8)), "borrowed")
        reference = weakref.ref(gone)
        del gone
        assert reference() is None
        in_its_place = np.zeros(1 << 20)
        old, kept = wakeline.watch(np.zeros(2), "kept"), wakeline.watch(np.arange(6), "kept")
        del old
        wakeline.watch(kept[::-2], "temporary view")
        wakeline.watch(kept, "unwanted")
        wakeline.unwatch("unwanted")
        if not os.fork():
            del kept
            os._exit(0)
        os.wait()
        os.abort()
        """,
        "--dump",
    )
    arrays = {label: it.tolist() for label, it in wakeline.open("run").arrays().items()}
    assert arrays == {"kept": [0, 1, 2, 3, 4, 5], "temporary view": [5, 3, 1]}
    assert labels(run.space("Host")["live"]) == {"kept": 48, "temporary view": 24}


@pytest.mark.parametrize("option", ["--dump", "--snapshot=step"])
def test_an_array_is_followed_through_changes_in_place(option):
    record_script(
        """
        grown, shrunk = np.arange(4.0), np.arange(1e6)
        reshaped, retyped = np.arange(6), np.arange(6)
        for label in ["grown", "shrunk", "reshaped", "retyped"]:
            wakeline.watch(globals()[label], label)
        wakeline.watch(shrunk[500_000:], "dangling")
        with wakeline.region("step"):
            grown.resize((1000, 1000))
            shrunk.resize(3)
            reshaped.resize((2, 3))
            retyped.dtype = "u1"
        with wakeline.region("step"):
            os.abort()
        """,
        option,
    )
    arrays = wakeline.open("run").arrays()
    shapes = {label: array.shape for label, array in arrays.items()}
    assert shapes == {"grown": (1000, 1000), "shrunk": (3,), "reshaped": (2, 3)}
    assert (arrays["grown"].sum(), arrays["shrunk"].tolist()) == (6, [0, 1, 2])
    with pytest.raises(KeyError, match="call wakeline.watch again"):
        arrays["retyped"]


@pytest.mark.parametrize(
    ("array", "why"),
    [([1.0], "not list"), (np.array(["a"]), "no plain number"), (np.ones(1, ">f8"), "byte order")],
)
def test_what_cannot_be_dumped_is_refused_even_when_not_recording(array, why):
    with pytest.raises(TypeError, match=f"cannot watch 'u'.*{why}"):
        wakeline.watch(array, "u")


FAILING = """
def lösen():
    u = wakeline.watch(np.arange(3.0), "u")
    with wakeline.region("inner"):
        {failure}
@wakeline.region("outer")
def main():
    lösen()
{setup}
main()
"""


def own_frames(run):
    stack = run.process["python"]["stack"]
    return [(it["function"], it["line"]) for it in stack if it["file"].endswith("/script.py")]


@pytest.mark.parametrize("message", ["no room\nTry this\nor that", "\n\nno room\r\nTry this"])
def test_the_text_has_only_the_first_line_of_an_exception(message):
    run = record_script(FAILING.format(failure=f"raise ValueError({message!r})", setup=""))
    assert run.process["python"]["exception"] == f"ValueError: {message}"
    assert "Exception ValueError: no room … Running" in words(run.text())


@pytest.mark.parametrize("setup", ["", "sys.excepthook = lambda *it: sys.__excepthook__(*it)"])
def test_an_uncaught_exception_is_a_crash(setup):
    failure = r'raise ValueError("<diverged>\x1b\udcff")'
    run = record_script(FAILING.format(failure=failure, setup=setup), "--dump")
    assert (run.result.returncode, run.warnings) == (1, {})
    assert "Traceback (most recent call last)" in run.result.stderr
    assert run.process["python"]["exception"] == "ValueError: <diverged>\x1b\\xff"
    assert own_frames(run) == [("lösen", 5), ("main", 8), ("<module>", 10)]
    assert [dump["when"] for dump in run.process["dumps"]] == ["crash"]
    assert wakeline.open("run").arrays()["u"].tolist() == [0, 1, 2]
    text = words(run.text())
    assert "Exception ValueError: <diverged>" in text and "\x1b" not in text
    assert "Running outer > inner (call 1) Python lösen at script.py:5 main at script.py:8" in text


@pytest.mark.parametrize("setup", ["", "import faulthandler; faulthandler.enable()"])
def test_a_signal_shows_the_python_stack(setup):
    run = record_script(FAILING.format(failure="ctypes.string_at(8)", setup=setup))
    assert run.process["end"] == {"kind": "signal", "signal": signal.SIGSEGV}
    assert run.process["crash"]["fault"]["relation"] == "null"
    assert own_frames(run) == [("lösen", 5), ("main", 8), ("<module>", 10)]
    assert "lösen at script.py:5" in run.text()
    assert not list(run.path.glob("*/python.txt"))


def test_a_crash_in_a_native_thread_shows_the_main_threads_stack():
    run = record_script("""
        def wait(libc, thread):
            libc.pthread_create(ctypes.byref(thread), None, libc.strlen, None); libc.pause()
        with wakeline.region("step"):
            wait(ctypes.CDLL(None), ctypes.c_ulong())
    """)
    assert own_frames(run) == [("wait", 3), ("<module>", 5)]


def test_an_exception_that_the_program_survives_is_no_crash():
    run = record_script(
        """
        import threading
        u = wakeline.watch(np.ones(3), "u")
        threading.Thread(target=lambda: 1 / 0).start()
        try:
            1 / 0
        except ZeroDivisionError:
            sys.excepthook(*sys.exc_info())
        """,
        "--dump",
    )
    assert (run.result.returncode, run.process["python"], run.process["dumps"]) == (0, None, [])


def test_a_keyboard_interrupt_still_ends_in_sigint():
    text = "u = wakeline.watch(np.ones(3), 'u'); raise KeyboardInterrupt"
    run = record_script(text, "--dump")
    assert run.process["end"] == {"kind": "signal", "signal": signal.SIGINT}
    assert (run.process["python"]["exception"], run.warnings) == ("KeyboardInterrupt", {})
