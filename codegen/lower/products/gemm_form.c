#include "codegen/lower/products/gemm_form.h"

#include "codegen/lower/products/products.h"
#include "codegen/math/float.h"
#include "ir/evaluate/evaluate.h"
#include "ir/tensor/tensor.h"

#include <math.h>

bool has_packable_weights(Value gemm)
{
    Value weights = gemm->operands[1];
    return weights->is_known && (!is_integer_product(gemm) ||
                                 (type_bits(weights->type) == 8 && gemm->operands[3]->is_known));
}

int weights_shift(Value gemm)
{
    return gemm->operands[1]->type == TYPE_U8 ? -INT8_MIN : 0;
}

/* One element a step: f32, or an i8 that a load widens. */

static Expr unpack_word(Builder *b, Expr words, int step, Expr offset)
{
    (void)step;
    return offset ? k_add(b, words, offset) : words;
}

static Expr pack_element(Builder *b, const Expr *elements, int count)
{
    (void)b, (void)count;
    return elements[0];
}

/* A multiply that is not fused needs a register for its product, beside the one for the lhs. */
static int float_registers(const Target *target, int rhs_vectors)
{
    bool is_fused = target->has_fma && !target->may_split_fma && !target->is_exact;
    return rhs_vectors + !target->has_scalar_operands + !is_fused;
}

static int integer_registers(const Target *target, int rhs_vectors)
{
    (void)target;
    return rhs_vectors + 2;
}

/* Two i16 a step, as in pmaddwd. A packed word is the bytes k0, k2, k1, k3: two steps. */

static Expr unpack_pair(Builder *b, Expr words, int step, Expr offset)
{
    Expr pairs = k_spread_bytes(b, words, step);
    if (!offset)
        return pairs;
    /* With their sign bits flipped, neither half carries into the other. */
    const int64_t signs = (int32_t)0x80008000, both_halves = 0x10001;
    pairs = with_integer(b, K_XOR, pairs, signs);
    pairs = k_add(b, pairs, with_integer(b, K_MUL, offset, both_halves));
    return with_integer(b, K_XOR, pairs, signs);
}

static Expr pack_pair(Builder *b, const Expr *elements, int count)
{
    Expr low = with_integer(b, K_AND, elements[0], UINT16_MAX);
    return count == 1 ? low
                      : k_binary(b, K_OR, low, with_integer(b, K_SHIFT_LEFT, elements[1], 16));
}

static Expr dot_pairs(Builder *b, Expr lhs, Expr rhs, Expr acc)
{
    return k_dot(b, TYPE_I16, lhs, rhs, acc);
}

static int pair_registers(const Target *target, int rhs_vectors)
{
    return target->splits_pairs ? 2 * rhs_vectors + 3 : rhs_vectors + 2;
}

/* Four bytes a step, as in vpdpbusd and sdot. */

/* The accumulators can start from only one number a column, and the weights get no offset. */
static bool accepts_bytes(const Kernel *k)
{
    const Value *operands = k->anchor->operands;
    return type_bits(operands[1]->type) == 8 && operands[2]->shape.rank == 0 &&
           t_is_number(operands[3], weights_shift(k->anchor));
}

static Expr pack_bytes(Builder *b, const Expr *elements, int count)
{
    Expr word = k_number(b, TYPE_I32, 0);
    for (int64_t i = 0; i < count; i++) {
        Expr byte = with_integer(b, K_AND, elements[i], UINT8_MAX);
        word = k_binary(b, K_OR, with_integer(b, K_SHIFT_LEFT, byte, 8 * i), word);
    }
    return word;
}

static Expr dot_signed_bytes(Builder *b, Expr lhs, Expr rhs, Expr acc)
{
    return k_dot(b, TYPE_I8, lhs, rhs, acc);
}

static Expr dot_unsigned_bytes(Builder *b, Expr lhs, Expr rhs, Expr acc)
{
    return k_dot(b, TYPE_U8, lhs, rhs, acc);
}

static int quad_registers(const Target *target, int rhs_vectors)
{
    (void)target;
    return rhs_vectors + 1;
}

/*
 * Four bytes a step in two instructions, as in pmaddubsw and pmaddwd. The first saturates at 16
 * bits, which two products cannot reach if the weights lie within 64 of 0, as 7-bit ones do.
 */

static bool is_near(double weight, void *center)
{
    const int most = INT16_MAX / (2 * UINT8_MAX);
    return fabs(weight - *(const double *)center) <= most;
}

static bool accepts_small_bytes(const Kernel *k)
{
    static const bool answers[] = {false, true};
    if (!accepts_bytes(k) || !has_packable_weights(k->anchor) || has_integer_winograd(k))
        return false;
    Value weights = t_behind_views(k->anchor->operands[1]);
    Table *known = &k->lowering->small_weights;
    double center = weights_shift(k->anchor);
    if (!map_get(known, weights))
        map_put(known, weights, &answers[evaluate_all(k->group->graph, weights, is_near, &center)]);
    return *(const bool *)map_get(known, weights);
}

static Expr dot_small_bytes(Builder *b, Expr lhs, Expr rhs, Expr acc)
{
    Expr halves = k_dot(b, TYPE_U4, lhs, rhs, k_number(b, TYPE_I32, 0));
    return k_dot(b, TYPE_I16, halves, k_integer(b, TYPE_I32, 0x10001), acc);
}

static int small_quad_registers(const Target *target, int rhs_vectors)
{
    (void)target;
    return rhs_vectors + 3;
}

/* Sixteen bytes a step, as in Helium's vmladava. */

static bool accepts_constant_bytes(const Kernel *k)
{
    return accepts_bytes(k) && has_packable_weights(k->anchor);
}

#define FOUR_BYTES                                                              \
    .is_integer = true, .kr = 4, .steps_per_word = 1, .keeps_zero_point = true, \
    .unpack = unpack_word, .pack = pack_bytes

/* Fastest first. */
static const GemmForm FORMS[] = {
    {.lhs = TYPE_F32,
     .kr = 1,
     .steps_per_word = 1,
     .suits_winograd = true,
     .step = k_madd,
     .unpack = unpack_word,
     .pack = pack_element,
     .operand_registers = float_registers},
    {.is_integer = true,
     .lhs = TYPE_I8,
     .kr = 16,
     .steps_per_word = 1,
     .keeps_zero_point = true,
     .sums_across = true,
     .dots = DOTS_ACROSS,
     .accepts = accepts_constant_bytes,
     .step = k_dot_across,
     .unpack = unpack_word},
    {FOUR_BYTES, .lhs = TYPE_I8, .dots = 1U << TYPE_I8, .accepts = accepts_bytes,
     .step = dot_signed_bytes, .operand_registers = quad_registers},
    {FOUR_BYTES, .lhs = TYPE_U8, .dots = 1U << TYPE_U8, .accepts = accepts_bytes,
     .step = dot_unsigned_bytes, .operand_registers = quad_registers},
    {FOUR_BYTES, .lhs = TYPE_U8, .dots = 1U << TYPE_U4 | 1U << TYPE_I16,
     .accepts = accepts_small_bytes, .step = dot_small_bytes,
     .operand_registers = small_quad_registers},
    {.is_integer = true,
     .lhs = TYPE_I16,
     .kr = 2,
     .steps_per_word = 2,
     .needs_decoding = true,
     .suits_winograd = true,
     .dots = 1U << TYPE_I16,
     .step = dot_pairs,
     .unpack = unpack_pair,
     .pack = pack_pair,
     .operand_registers = pair_registers},
    {.is_integer = true,
     .lhs = TYPE_I16,
     .kr = 1,
     .steps_per_word = 1,
     .step = k_madd,
     .unpack = unpack_word,
     .pack = pack_element,
     .operand_registers = integer_registers},
};

bool gemm_uses_dot(const GemmForm *form)
{
    return form->dots != 0;
}

int gemm_operand_lanes(const GemmForm *form, int lanes)
{
    return form->sums_across ? form->kr / WORD_BYTES : lanes;
}

const GemmForm *choose_gemm_form(const Kernel *k)
{
    /* Only a dot instruction that sums across leaves the epilogue free to take scalars. */
    unsigned dots =
        k->target->dot_types & (kernel_lanes(k) == k->target->lanes ? ~0U : DOTS_ACROSS);
    for (const GemmForm *form = FORMS; form < FORMS + COUNT_OF(FORMS); form++)
        if (form->is_integer == is_integer_product(k->anchor) && !(form->dots & ~dots) &&
            (!form->accepts || form->accepts(k)))
            return form;
    BUG("no form of GEMM takes this %s", primitive_name(k->anchor->primitive));
}

void gemm_open(Kernel *k, const GemmForm *form)
{
    if (form->is_integer)
        scratch_open(k, form->lhs);
    k->lowering->program->uses_dots |= gemm_uses_dot(form);
}

Dim gemm_steps(const GemmForm *form, Dim depth)
{
    return dim_ceil_div(depth, dim(form->kr));
}

Dim gemm_padded_steps(const GemmForm *form, Dim depth)
{
    return gemm_steps(form, dim_round_up(depth, (int64_t)form->kr * form->steps_per_word));
}

/* Adds or subtracts 128, where the model's bytes are signed and the form's are not, or the reverse.
 */
static Expr shift_to_form(Kernel *k, const GemmForm *form, Expr x)
{
    int64_t lowest = scalar_lowest(k->anchor->operands[0]->type).integer;
    return with_integer(k->b, K_ADD, x, scalar_lowest(form->lhs).integer - lowest);
}

Expr read_to_stage(Kernel *k, const GemmForm *form, Shape position, Lanes lanes)
{
    Value lhs = k->anchor->operands[0];
    if (!form->keeps_zero_point)
        return kernel_read_centered(k, 0, position, lanes);
    return shift_to_form(k, form, kernel_read(k, lhs, broadcast_position(lhs, position), lanes));
}

Expr read_words_to_stage(Kernel *k, const GemmForm *form, Shape position, Lanes bytes)
{
    const int64_t signs = (int32_t)0x80808080;
    Value lhs = k->anchor->operands[0];
    if (!form->keeps_zero_point || type_bits(lhs->type) != 8)
        return NULL;
    Expr words = kernel_read_bytes(k, lhs, broadcast_position(lhs, position), bytes);
    return words && lhs->type != form->lhs ? with_integer(k->b, K_XOR, words, signs) : words;
}

Expr staged_zero_point(Kernel *k, const GemmForm *form)
{
    if (!form->keeps_zero_point)
        return k_number(k->b, register_type(form->lhs), 0);
    return shift_to_form(k, form, kernel_read(k, k->anchor->operands[2], SCALAR_SHAPE, ONE_LANE));
}
