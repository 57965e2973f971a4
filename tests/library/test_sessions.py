"""The session API: its checks, its outputs and its memory."""

import pytest

from tests.harness import make_model, noise
from tests.harness.programs import ERROR_FORMAT, ERROR_LOAD, build, compile_model, execute
from tests.library.models import FACTOR_OF, dynamic_network, scale


def test_a_session_explains_each_wrong_argument(program, tmp_path):
    source = r"""
        #include "m.h"
        static onnxcc_session *session;
        static float x[16] = {1, 2, 3, 4, 5, 6}, y[6];
        static onnxcc_tensor output;

        static int run(int type, int rank, int64_t rows, int64_t columns, void *data) {
            onnxcc_tensor input = {type, rank, (int64_t[]){rows, columns}, data};
            return onnxcc_session_run(session, &input, &output);
        }

        int main(void) {
            const onnxcc_tensor_info *info = m_describe()->inputs[0];
            CHECK(info->dims[0] == -1 && info->min_dims[0] == 1 && info->max_dims[0] == 4);
            CHECK(info->dims[1] == 3 && strcmp(info->labels[0], "rows") == 0);

            onnxcc_options wrong = {.threads = -1};
            CHECK(onnxcc_session_create(m_describe(), &wrong, &session) == ONNXCC_ERROR_ARGUMENT);
            CHECK(run(ONNXCC_FLOAT32, 2, 2, 3, x) == ONNXCC_ERROR_ARGUMENT);
            SAYS(session, "threads is -1");
            onnxcc_session_destroy(session);

            CHECK(onnxcc_session_create(m_describe(), NULL, &session) == 0);
            CHECK(run(ONNXCC_INT64, 2, 2, 3, x) == ONNXCC_ERROR_TYPE);
            SAYS(session, "input \"x\": its type is int64, but the model takes float32");
            CHECK(run(ONNXCC_FLOAT32, 1, 2, 3, x) == ONNXCC_ERROR_SHAPE);
            SAYS(session, "its rank is 1, but the model takes rank 2, [rows, 3]");
            CHECK(run(ONNXCC_FLOAT32, 2, 2, 4, x) == ONNXCC_ERROR_SHAPE);
            SAYS(session, "input \"x\": axis 1 is 4, but the model takes 3");
            CHECK(run(ONNXCC_FLOAT32, 2, 5, 3, x) == ONNXCC_ERROR_SHAPE);
            SAYS(session, "axis 0 is 5, but the model takes rows from 1 to 4");
            CHECK(run(ONNXCC_FLOAT32, 2, 2, 3, NULL) == ONNXCC_ERROR_ARGUMENT);
            SAYS(session, "null");
            CHECK(run(ONNXCC_FLOAT32, 2, 2, 3, (char *)x + 1) == ONNXCC_ERROR_ARGUMENT);
            SAYS(session, "aligned");

            output = (onnxcc_tensor){.data = x + 5, .capacity = sizeof y};
            CHECK(run(ONNXCC_FLOAT32, 2, 2, 3, x) == ONNXCC_ERROR_ARGUMENT);
            SAYS(session, "overlaps input \"x\"");
            output = (onnxcc_tensor){.data = y, .capacity = sizeof y};
            CHECK(run(ONNXCC_FLOAT32, 2, 3, 3, x) == ONNXCC_ERROR_CAPACITY && output.bytes == 36);
            SAYS(session, "it needs 36 bytes, but its buffer has 24");
            CHECK(run(ONNXCC_FLOAT32, 2, 2, 3, x) == 0 && output.data == y && y[5] == 12);
            CHECK(*onnxcc_session_error(session) == 0);
            onnxcc_session_destroy(session);
        }"""
    execute(*program(scale(2, "[rows, 3]"), source, tmp_path, "--dim", "rows=1..4"))


def test_an_output_can_be_the_next_input(program, tmp_path):
    text = """(float[N] x) => (float[M] y) {
        next = Add(x, one)
        y = Concat<axis=0>(next, x)
    }"""
    source = """
        #include "m.h"
        int main(void) {
            onnxcc_session *session;
            onnxcc_tensor input = {ONNXCC_FLOAT32, 1, (int64_t[]){1}, (float[]){0}}, output = {0};
            CHECK(onnxcc_session_create(m_describe(), NULL, &session) == 0);
            for (int step = 0; step < 20; step++, input = output)
                CHECK(onnxcc_session_run(session, &input, &output) == 0);
            CHECK(output.dims[0] == 1 << 20);
            for (int i = 0; i < 1 << 20; i++)
                CHECK(((float *)output.data)[i] == 20 - __builtin_popcount(i));
            onnxcc_session_destroy(session);
        }"""
    execute(*program(make_model(text, constants={"one": 1.0}), source, tmp_path))


def test_nothing_is_allocated_after_the_largest_shape(tmp_path):
    source = """
        #include "m.h"
        static int allocations;
        static float x[2 * 5 * 70 * 70];
        int __real_posix_memalign(void **, size_t, size_t);
        void *__real_calloc(size_t, size_t);
        void *__real_mmap(void *, size_t, int, int, int, long);
        int __wrap_posix_memalign(void **a, size_t b, size_t c) {
            return allocations++, __real_posix_memalign(a, b, c);
        }
        void *__wrap_calloc(size_t a, size_t b) { return allocations++, __real_calloc(a, b); }
        void *__wrap_mmap(void *a, size_t b, int c, int d, int e, long f) {
            return allocations++, __real_mmap(a, b, c, d, e, f);
        }

        static int allocations_of_run(onnxcc_session *session, int64_t batch, int64_t side) {
            onnxcc_tensor input = {ONNXCC_FLOAT32, 4, (int64_t[]){batch, 5, side, side}, x};
            allocations = 0;
            CHECK(onnxcc_session_run(session, &input, &(onnxcc_tensor){0}) == 0);
            return allocations;
        }

        int main(void) {
            onnxcc_session *session;
            onnxcc_options options = {.threads = 3};
            CHECK(onnxcc_session_create(m_describe(), &options, &session) == 0);
            CHECK(allocations_of_run(session, 1, 8) > 0);
            CHECK(allocations_of_run(session, 2, 70) > 0);
            for (int side = 1; side <= 70; side += 3)
                CHECK(allocations_of_run(session, 2 - side % 2, side) == 0);
            onnxcc_session_destroy(session);
        }"""
    library = compile_model(dynamic_network(), tmp_path / "m.a")
    execute(build(tmp_path, source, library, "-Wl,--wrap=posix_memalign,--wrap=calloc,--wrap=mmap"))


def test_open_explains_what_is_not_a_model(run_session, tmp_path):
    x = noise(3)
    assert "absent.so" in run_session(tmp_path / "absent.so", x, status=ERROR_LOAD)
    other = build(tmp_path, "int other;", "-shared", "-fPIC")
    run_session(other, x, status=ERROR_FORMAT)


def test_100000_runs_leak_nothing(tmp_path):
    text = (
        "(float[n] x, int64[1] at) => (float[m] y) { a = Gather(x, at)  y = Concat<axis=0>(x, a) }"
    )
    source = """
        #include <malloc.h>
        #include "m.h"
        static void run_many(int runs) {
            onnxcc_session *session;
            CHECK(!onnxcc_session_create(m_describe(), NULL, &session));
            size_t held = 0;
            for (int64_t i = 0; i < runs; i++) {
                int64_t size = 1 + i % 50, at = i % 7, one = 1;
                onnxcc_tensor inputs[] = {{ONNXCC_FLOAT32, 1, &size, (float[50]){0}},
                                          {ONNXCC_INT64, 1, &one, &at}};
                int status = onnxcc_session_run(session, inputs, &(onnxcc_tensor){0});
                CHECK(status == (at < size ? ONNXCC_OK : ONNXCC_ERROR_INDEX));
                held = i == 500 ? mallinfo2().uordblks : held;
            }
            CHECK(held == mallinfo2().uordblks);
            onnxcc_session_destroy(session);
        }
        int main(void) {
            run_many(100000);
            size_t before = mallinfo2().uordblks;
            for (int i = 0; i < 20; i++)
                run_many(501);
            CHECK(before == mallinfo2().uordblks);
        }"""
    program = build(tmp_path, source, compile_model(make_model(text), tmp_path / "m.a"))
    # A block that glibc keeps for its thread counts as in use.
    execute("env", "GLIBC_TUNABLES=glibc.malloc.tcache_count=0", program)


@pytest.mark.parametrize("spelling", ["model.so", "{}/model.so"], ids=["relative", "absolute"])
@pytest.mark.parametrize("is_linked", [False, True], ids=["opened", "linked"])
def test_open_gives_the_file_that_is_there_now(spelling, is_linked, tmp_path):
    source = """
        #include "model.h"
        #include <unistd.h>
        static const onnxcc_model *open_model(const char *path) {
            const onnxcc_model *model;
            CHECK(onnxcc_open(path, &model) == 0);
            return model;
        }
        int main(int count, char **words) {
            CHECK(count == 3 && !chdir(words[1]));
            const char *path = words[2];
            const onnxcc_model *two = open_model(path), *again = open_model(path), *none;
            CHECK(two->program == again->program);
            onnxcc_close(again);
            CHECK(!rename("3/model.so", path));
            const onnxcc_model *three = open_model(path);
            CHECK(!rename("5/model.so", path));
            const onnxcc_model *five = open_model(path);
            CHECK(factor_of(two) == 2 && factor_of(three) == 3 && factor_of(five) == 5);

            CHECK(!remove(path) && onnxcc_open(path, &none) == ONNXCC_ERROR_LOAD);
            CHECK(!chdir("7") && factor_of(open_model("model.so")) == 7);
            onnxcc_close(two);
            CHECK(factor_of(three) == 3);
        }"""
    for folder, factor in {".": 2, "3": 3, "5": 5, "7": 7}.items():
        (tmp_path / folder).mkdir(exist_ok=True)
        compile_model(scale(factor), tmp_path / folder / "model.so")
    linked = ["-Wl,--no-as-needed", tmp_path / "model.so"] if is_linked else []
    execute(build(tmp_path, FACTOR_OF + source, *linked), tmp_path, spelling.format(tmp_path))
