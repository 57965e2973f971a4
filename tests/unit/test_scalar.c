/* The edges of scalar arithmetic, which every target must copy. */
#include "ir/scalar.h"

#include <math.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static int64_t on_integers(ScalarOp op, Type type, int64_t x, int64_t y)
{
    return scalar_apply(op, type, type, (Scalar[]){{.integer = x}, {.integer = y}}).integer;
}

static uint16_t half_bits(Type type, double value)
{
    uint16_t bits;
    scalar_store(type, &bits, 0, (Scalar){.real = value});
    return bits;
}

/*
 * Each finite value is stored as itself, and the midpoint to the next as the even one of the two.
 */
static void check_half_rounding(Type type, uint16_t infinity)
{
    for (uint16_t bits = 0; bits + 1 < infinity; bits++) {
        const uint16_t pair[] = {bits, (uint16_t)(bits + 1)};
        double low = scalar_load(type, pair, 0).real, high = scalar_load(type, pair, 1).real;
        double middle = (low + high) / 2;
        assert_int_equal(half_bits(type, -low), bits | 0x8000);
        assert_int_equal(half_bits(type, nextafter(middle, 0)), bits);
        assert_int_equal(half_bits(type, middle), bits + bits % 2);
        assert_int_equal(half_bits(type, nextafter(middle, INFINITY)), bits + 1);
    }
    assert_int_equal(half_bits(type, 1e300), infinity);
    assert_true(isnan(scalar_narrow(type, (Scalar){.real = NAN}).real));
}

static void half_floats_round_to_nearest_even(void **state)
{
    (void)state;
    check_half_rounding(TYPE_F16, 0x7c00);
    check_half_rounding(TYPE_BF16, 0x7f80);
    assert_int_equal(half_bits(TYPE_F16, 1), 0x3c00);
    assert_int_equal(half_bits(TYPE_F16, 0x1p-24), 1);
    assert_int_equal(half_bits(TYPE_F16, 65519), 0x7bff);
    assert_int_equal(half_bits(TYPE_F16, 65520), 0x7c00);
    assert_int_equal(half_bits(TYPE_BF16, 1.5), 0x3fc0);
}

static void casts_saturate_and_round_once(void **state)
{
    (void)state;
    assert_int_equal(scalar_of(TYPE_I8, -1e9).integer, -128);
    assert_int_equal(scalar_of(TYPE_U8, -0.9).integer, 0);
    assert_int_equal(scalar_of(TYPE_I32, NAN).integer, 0);
    assert_int_equal(scalar_of(TYPE_I64, 0x1p63).integer, INT64_MAX);
    assert_int_equal(scalar_of(TYPE_U64, 0x1p63).integer, INT64_MIN);
    assert_int_equal(scalar_of(TYPE_BOOL, 0.25).integer, 1);
    Scalar past_a_tie = {.integer = (INT64_C(1) << 60) + (INT64_C(1) << 36) + 1};
    assert_true(scalar_cast(TYPE_I64, TYPE_F32, past_a_tie).real == 0x1p60 + 0x1p37);
    for (int64_t sign = -1; sign <= 1; sign += 2) {
        int64_t tie = (INT64_C(1) << 60) + (INT64_C(1) << 52);
        Scalar above = {.integer = sign * (tie + 1)}, below = {.integer = sign * (tie - 1)};
        assert_true(scalar_cast(TYPE_I64, TYPE_BF16, above).real == (double)sign * 0x1.02p60);
        assert_true(scalar_cast(TYPE_I64, TYPE_BF16, below).real == (double)sign * 0x1p60);
    }
    assert_true(scalar_cast(TYPE_U64, TYPE_F32, (Scalar){.integer = -1}).real == 0x1p64);
}

static void integers_never_trap(void **state)
{
    (void)state;
    assert_int_equal(on_integers(OP_DIV, TYPE_I64, INT64_MIN, -1), INT64_MIN);
    assert_int_equal(on_integers(OP_REM, TYPE_I64, INT64_MIN, -1), 0);
    assert_int_equal(on_integers(OP_DIV, TYPE_I32, 5, 0), 0);
    assert_int_equal(on_integers(OP_REM, TYPE_I32, 5, 0), 0);
    assert_int_equal(on_integers(OP_REM, TYPE_I32, -7, 2), -1);
    assert_int_equal(on_integers(OP_DIV, TYPE_U64, -1, 2), INT64_MAX);
    assert_int_equal(on_integers(OP_ADD, TYPE_I8, 127, 1), -128);
    assert_int_equal(on_integers(OP_SHIFT_LEFT, TYPE_U8, 1, 8), 0);
    assert_int_equal(on_integers(OP_SHIFT_RIGHT, TYPE_I64, -5, 64), -1);
    assert_int_equal(on_integers(OP_POW, TYPE_I32, -1, -3), -1);
    assert_int_equal(on_integers(OP_POW, TYPE_I32, 2, -1), 0);
    assert_int_equal(on_integers(OP_MAX, TYPE_U64, -1, 1), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(half_floats_round_to_nearest_even),
        cmocka_unit_test(casts_saturate_and_round_once),
        cmocka_unit_test(integers_never_trap),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
