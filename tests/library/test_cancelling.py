"""Runs that are cancelled, in C and in Python."""

import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import onnxcc
from tests.harness import ROOT, make_model, noise
from tests.harness.programs import compile_model, execute

FOR_EVER = 2**31 - 2
# With that many trips a run would take days. `total` is a state.
ENDLESS = """(int64 trips, float[64,64] total) => (float[64,64] y, float[64,64] next) {
    y = Loop(trips, , total) <body = body(int64 i, bool go, float[64,64] a)
        => (bool on, float[64,64] b) { on = Identity(go) p = MatMul(a, w) b = Tanh(p) }>
    next = Add(total, one)
}"""


def endless():
    return make_model(ENDLESS, constants={"w": noise(64, 64), "one": np.float32(1)})


CANCELLING = """
    #include "m.h"
    #include <pthread.h>
    #include <sched.h>
    static _Atomic int is_done;
    static onnxcc_session *session;
    static onnxcc_tensor y;

    static int run(int64_t trips) {
        onnxcc_tensor input = {ONNXCC_INT64, 0, NULL, &trips};
        return onnxcc_session_run(session, &input, &y);
    }
    static void *keep_cancelling(void *unused) {
        while (!is_done)
            CHECK(onnxcc_session_cancel(session) == 0), sched_yield();
        return unused;
    }
    static int at_second_question(void *count) { return ++*(int *)count == 2; }

    int main(void) {
        int questions = 0;
        onnxcc_options options = {.threads = THREADS, .should_cancel = at_second_question,
                                  .cancel_context = &questions};
        CHECK(onnxcc_session_create(m_describe(), &options, &session) == 0);
        CHECK(onnxcc_session_cancel(session) == 0 && run(0) == 0);
        CHECK(run(FOR_EVER) == ONNXCC_ERROR_CANCELLED && questions == 2);
        SAYS(session, "cancelled");

        pthread_t thread;
        CHECK(pthread_create(&thread, NULL, keep_cancelling, NULL) == 0);
        CHECK(run(FOR_EVER) == ONNXCC_ERROR_CANCELLED);
        is_done = 1;
        pthread_join(thread, NULL);
        CHECK(run(0) == 0 && ((float *)y.data)[4095] == 1);
        onnxcc_session_destroy(session);
    }"""


@pytest.mark.parametrize("threads", [1, 2])
def test_a_cancelled_run_changes_no_state(threads, program, tmp_path):
    source = CANCELLING.replace("THREADS", str(threads)).replace("FOR_EVER", str(FOR_EVER))
    execute(*program(endless(), source, tmp_path, "--state=next=total"))


@pytest.mark.no_sanitizer
@pytest.mark.parametrize("threads", [1, 2])
def test_one_long_kernel_is_cut_short(threads, tmp_path):
    """The whole run is one kernel, of ten billion scalar steps."""
    text = "(float[1,1,n,n] x, float[1,1,k,k] w) => (float[1,1,m,m] y) { y = Conv(x, w) }"
    session = onnxcc.compile(make_model(text), threads=threads)
    options = onnxcc.RunOptions()
    threading.Timer(0.1, setattr, [options, "terminate", True]).start()
    feeds = {"x": np.ones([1, 1, 1500, 1500], "f"), "w": np.ones([1, 1, 70, 70], "f")}
    with pytest.raises(onnxcc.CancelledError):
        session.run(None, feeds, options)


def test_terminate_holds_until_it_is_cleared():
    session, options = onnxcc.compile(endless()), onnxcc.RunOptions()
    feeds = {"trips": np.int64(FOR_EVER), "total": np.zeros([64, 64], np.float32)}
    threading.Timer(0.05, setattr, [options, "terminate", True]).start()
    for trips in FOR_EVER, 0:
        with pytest.raises(onnxcc.CancelledError):
            session.run(None, feeds | {"trips": np.int64(trips)}, options)
    assert session.run(["next"], feeds | {"trips": np.int64(30000)})[0].min() == 1
    options.terminate = False
    assert session.run(["next"], feeds | {"trips": np.int64(1)}, options)[0].min() == 1


def test_ctrl_c_interrupts_a_run(tmp_path):
    library = compile_model(endless(), tmp_path / "m.so", "--state=next=total")
    script = f"""if True:
        import signal, threading, onnxcc
        signal.signal(signal.SIGINT, signal.default_int_handler)
        session = onnxcc.load({str(library)!r})
        session.run(None, {{"trips": 0}})
        try:
            threading.Timer(0.3, print, ["running"], {{"flush": True}}).start()
            session.run(None, {{"trips": {FOR_EVER}}})
        except KeyboardInterrupt:
            print(session.run(None, {{"trips": 0}})[0].max())"""
    with subprocess.Popen(
        [sys.executable, "-c", script], stdout=subprocess.PIPE, cwd=ROOT / "runtime/python"
    ) as python:
        assert python.stdout.readline() == b"running\n"
        python.send_signal(signal.SIGINT)
        try:
            assert python.communicate(timeout=60)[0] == b"1.0\n"
        finally:
            python.kill()
