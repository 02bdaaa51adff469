"""Threads, signals and forks. Those that could hang run in a process of their own."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import graphopt
from tests.tools.python.samples import conv_batch_norm, floats, run_python, theirs


def test_threads_share_a_session():
    ours, judge = graphopt.InferenceSession(conv_batch_norm()), theirs(conv_batch_norm())
    feeds = [{"x": floats(1 + seed % 7, 3, 8, 8, seed=seed)} for seed in range(200)]
    with ThreadPoolExecutor(4) as pool:
        for feed, actual in zip(feeds, pool.map(lambda feed: ours.run(None, feed), feeds), strict=True):
            np.testing.assert_allclose(actual, judge.run(None, feed), rtol=1e-4, atol=1e-4)


def test_another_thread_runs_meanwhile_and_can_end_a_run():
    script = """
        import threading
        session, options = graphopt.InferenceSession(parse(ENDLESS)), graphopt.RunOptions()
        threading.Timer(0.2, setattr, (options, "terminate", True)).start()
        try:
            session.run(None, {"x": floats(2), "go": np.array(True)}, options)
        except graphopt.Error as error:
            print("interrupted" in str(error))
    """
    assert run_python(script) == "True\n"


@pytest.mark.parametrize(
    "work",
    [
        "session.run(None, feed)",
        "graphopt.InferenceSession(model, backend='reference').run(None, feed)",
        "graphopt.optimize(model, 'out.onnx', verify=True, input=feed)",
    ],
)
def test_ctrl_c_stops_the_work_and_spoils_nothing(work):
    script = f"""
        import os, signal, threading
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model, feed = parse(ENDLESS), {{"x": floats(2), "go": np.array(True)}}
        session = graphopt.InferenceSession(model)
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            {work}
        except KeyboardInterrupt:
            print(os.listdir(), (session.run(None, feed | {{"go": np.array(False)}})[0] == floats(2)).all())
    """
    assert run_python(script) == "[] True\n"


def test_forked_workers_share_a_session_that_other_threads_are_compiling():
    script = """
        import itertools, multiprocessing, threading, time
        model = parse("(float[n, 256] x) => (float[n, 256] y) { p = MatMul (x, w)  y = Relu (p) }", w=floats(256, 256))

        # The rule makes each compilation long, and in need of the interpreter lock.
        slow = graphopt.RewriteRule(lambda op, x: op.Relu(x), lambda op: time.sleep(0.002), name="slow")
        session, done = graphopt.InferenceSession(model, rules=slow), threading.Event()

        def is_right(rows):
            x = floats(rows, 256)
            return np.allclose(session.run(None, {"x": x})[0], np.maximum(x @ floats(256, 256), 0), atol=1e-3)

        def compile_on():
            for rows in itertools.takewhile(lambda _: not done.is_set(), itertools.cycle(range(1, 200))):
                session.run(None, {"x": floats(rows, 256)})

        assert is_right(300)
        thread = threading.Thread(target=compile_on)
        thread.start()
        try:
            for _ in range(5):
                with multiprocessing.get_context("fork").Pool(2) as pool:
                    print(all(pool.map_async(is_right, [300, 301, 302, 303]).get(30)))
        finally:
            done.set()
    """
    assert run_python(script) == "True\n" * 5


def test_opencl_says_that_it_does_not_survive_a_fork():
    script = """
        import os
        session = graphopt.InferenceSession(transposes(), providers=["OpenCLExecutionProvider"])
        feed = {"x": floats(1, 3, 4)}
        session.run(None, feed)
        if os.fork() == 0:
            try:
                session.run(None, feed)
            except graphopt.Error as error:
                del session
                print(error, flush=True)
            os._exit(0)
        os.wait()
        print(len(session.run(None, feed)))
    """
    assert "was forked" in (printed := run_python(script))
    assert printed.endswith("\n2\n")


def test_a_program_may_end_while_daemon_threads_run():
    script = """
        import itertools, threading, time
        session = graphopt.InferenceSession(conv_batch_norm())

        def work(sizes):
            for size in itertools.cycle(sizes):
                session.run(None, {"x": floats(size, 3, 8, 8)})

        for sizes in ([1], [500], range(1, 200)):
            threading.Thread(target=work, args=(sizes,), daemon=True).start()
        time.sleep(0.2)
        print("done")
    """
    for _ in range(3):
        assert run_python(script) == "done\n"


def test_forked_workers_draw_different_random_numbers():
    script = """
        import multiprocessing
        session = graphopt.InferenceSession(parse("(float[4] x) => (y) { y = RandomNormalLike (x) }"))

        def draw(_):
            return session.run(None, {"x": floats(4)})[0].tobytes()

        draws = {draw(0)}
        for _ in range(3):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                draws.update(pool.map(draw, [0]))
        print(len(draws))
    """
    assert run_python(script) == "4\n"
