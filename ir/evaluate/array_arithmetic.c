/* Elementwise operators and reductions. Floats stay doubles until they are stored. */
#include "ir/evaluate/array.h"
#include "support/integers.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* How many elements are widened at a time. */
enum { CHUNK = 256 };

static Scalar combine(ScalarOp op, Type type, Scalar x, Scalar y)
{
    Type wide = type_is_float(type) ? TYPE_F64 : type;
    return scalar_apply(op, wide, wide, (Scalar[]){x, y});
}

/* The two operators that fold scales into weights have loops of their own. */
void scalars_combine(ScalarOp op, Type type, Scalar *x, const Scalar *y, int64_t count)
{
    if (op == OP_ADD && type_is_float(type)) {
        for (int64_t i = 0; i < count; i++)
            x[i].real += y[i].real;
    } else if (op == OP_MUL && type_is_float(type)) {
        for (int64_t i = 0; i < count; i++)
            x[i].real *= y[i].real;
    } else {
        for (int64_t i = 0; i < count; i++)
            x[i] = combine(op, type, x[i], y[i]);
    }
}

/* Leaves the results in the first chunk. */
static void apply_to_chunks(ScalarOp op, Type from, Type to, Scalar chunks[][CHUNK],
                            int operand_count, int64_t count)
{
    /* Storing the results rounds them. */
    if (op == OP_CAST && type_is_float(from) && type_is_float(to))
        return;
    if (operand_count == 2 && from == to && type_is_float(to)) {
        scalars_combine(op, to, chunks[0], chunks[1], count);
        return;
    }
    for (int64_t i = 0; i < count; i++) {
        Scalar operands[MAX_LAYOUTS - 1];
        for (int k = 0; k < operand_count; k++)
            operands[k] = chunks[k][i];
        chunks[0][i] = scalar_apply(op, from, to, operands);
    }
}

/*
 * Bytes to bytes, as in unpacking and packing quantized weights. Two bytes have few combinations,
 * so each is computed once and then looked up. A unary operator has its operand as both x and y.
 */
static void map_bytes(Array *result, ScalarOp op, const Array *x, const Array *y)
{
    enum { PAIRS = 1 << 16, IS_FILLED = 1 << 8 };
    uint16_t *table = memset(allocate_elements(PAIRS, sizeof *table), 0, PAIRS * sizeof *table);
    Layout layouts[] = {array_layout(x, result->rank), array_layout(y, result->rank),
                        array_layout(result, result->rank)};
    for (Walk run = walk_start(result, layouts, 3); run.more; walk_next(&run)) {
        const uint8_t *left = (const uint8_t *)x->elements + run.offsets[0];
        const uint8_t *right = (const uint8_t *)y->elements + run.offsets[1];
        uint8_t *out = (uint8_t *)result->elements + run.offsets[2];
        for (int64_t i = 0; i < run.length; i++, left += run.steps[0], right += run.steps[1]) {
            uint16_t *entry = &table[*right << 8 | *left];
            if (!*entry) {
                Scalar pair[] = {scalar_load(x->type, left, 0), scalar_load(y->type, right, 0)};
                scalar_store(result->type, out, i, scalar_apply(op, y->type, result->type, pair));
                *entry = IS_FILLED | out[i];
            }
            out[i] = (uint8_t)*entry;
        }
    }
    free(table);
}

static bool holds_small_integers(const Array *x)
{
    return type_is_integer(x->type) && type_bytes(x->type) == 1;
}

void array_elementwise(Array *result, ScalarOp op, const Array *const *operands)
{
    int count = scalar_op_info(op)->operand_count;
    ASSERT(count >= 1 && count < MAX_LAYOUTS);
    if (count <= 2 && array_count(result) > MAX_SMALL_ELEMENTS && holds_small_integers(result) &&
        holds_small_integers(operands[0]) && holds_small_integers(operands[count - 1])) {
        map_bytes(result, op, operands[0], operands[count - 1]);
        return;
    }
    Layout layouts[MAX_LAYOUTS];
    for (int k = 0; k < count; k++)
        layouts[k] = array_layout(operands[k], result->rank);
    layouts[count] = array_layout(result, result->rank);

    Scalar chunks[MAX_LAYOUTS - 1][CHUNK];
    for (Walk run = walk_start(result, layouts, count + 1); run.more; walk_next(&run)) {
        for (int64_t i = 0; i < run.length; i += CHUNK) {
            int64_t length = smaller(CHUNK, run.length - i);
            for (int k = 0; k < count; k++)
                array_load(operands[k], run.offsets[k] + i * run.steps[k], run.steps[k], length,
                           chunks[k]);
            apply_to_chunks(op, operands[count - 1]->type, result->type, chunks, count, length);
            array_store(result, run.offsets[count] + i, length, chunks[0]);
        }
    }
}

void array_reduce(Array *result, ScalarOp op, const Array *x)
{
    int64_t count = array_count(result);
    Scalar *totals = allocate_elements(count, sizeof *totals);
    Scalar identity = scalar_identity(op, x->type);
    for (int64_t i = 0; i < count; i++)
        totals[i] = identity;

    Layout layouts[] = {array_layout(result, x->rank), array_layout(x, x->rank)};
    for (Walk run = walk_start(x, layouts, 2); run.more; walk_next(&run)) {
        for (int64_t i = 0; i < run.length; i++) {
            Scalar element = scalar_load(x->type, x->elements, run.offsets[1] + i);
            scalars_combine(op, x->type, &totals[run.offsets[0] + i * run.steps[0]], &element, 1);
        }
    }
    array_store(result, 0, count, totals);
    free(totals);
}

/* The 1-D slices of an array along one axis. */
typedef struct Lines {
    int64_t count, length, step;
} Lines;

static Lines lines_along(const Array *x, int axis)
{
    int64_t step = array_span(x, axis + 1, x->rank);
    return (Lines){array_span(x, 0, axis) * step, x->extents[axis], step};
}

static int64_t line_start(Lines lines, int64_t line)
{
    return line / lines.step * lines.length * lines.step + line % lines.step;
}

static bool beats(ScalarOp op, Type type, Scalar x, Scalar y)
{
    if (type_is_float(type) && (isnan(x.real) || isnan(y.real)))
        return !isnan(y.real);
    Scalar pair[] = {op == OP_MIN ? x : y, op == OP_MIN ? y : x};
    return scalar_apply(OP_LESS, type, TYPE_BOOL, pair).integer;
}

void array_arg_reduce(Array *result, ScalarOp op, const Array *x, int axis, bool last_wins)
{
    Lines lines = lines_along(x, axis);
    Scalar *values = allocate_elements(lines.length, sizeof *values);
    for (int64_t line = 0; line < lines.count; line++) {
        array_load(x, line_start(lines, line), lines.step, lines.length, values);
        int64_t best = 0;
        for (int64_t i = 1; i < lines.length; i++)
            if (last_wins ? !beats(op, x->type, values[best], values[i])
                          : beats(op, x->type, values[i], values[best]))
                best = i;
        array_store(result, line, 1, &(Scalar){.integer = best});
    }
    free(values);
}

void array_cumulate(Array *result, ScalarOp op, const Array *x, int axis)
{
    Lines lines = lines_along(x, axis);
    for (int64_t line = 0; line < lines.count; line++) {
        Scalar total = scalar_identity(op, x->type);
        for (int64_t i = 0; i < lines.length; i++) {
            int64_t offset = line_start(lines, line) + i * lines.step;
            total = combine(op, x->type, total, scalar_load(x->type, x->elements, offset));
            array_store(result, offset, 1, &total);
        }
    }
}

static void softmax_row(Scalar *row, int64_t length, bool zero_nan)
{
    double largest = -INFINITY, sum = 0;
    for (int64_t i = 0; i < length; i++)
        largest = row[i].real > largest ? row[i].real : largest;
    for (int64_t i = 0; i < length; i++) {
        row[i].real = exp(row[i].real - largest);
        sum += row[i].real;
    }
    for (int64_t i = 0; i < length; i++)
        row[i].real = zero_nan && isnan(sum) ? 0 : row[i].real / sum;
}

void array_softmax(Array *result, const Array *x, bool zero_nan)
{
    Lines rows = lines_along(x, x->rank - 1);
    Scalar *row = allocate_elements(rows.length, sizeof *row);
    for (int64_t i = 0; i < rows.count; i++) {
        array_load(x, i * rows.length, 1, rows.length, row);
        softmax_row(row, rows.length, zero_nan);
        array_store(result, i * rows.length, rows.length, row);
    }
    free(row);
}

static void normalize_row(Scalar *row, int64_t length, double epsilon, bool centered,
                          double largest)
{
    double sum = 0, squares = 0;
    for (int64_t i = 0; centered && i < length; i++)
        sum += row[i].real;
    for (int64_t i = 0; i < length; i++) {
        row[i].real -= sum / (double)length;
        squares += row[i].real * row[i].real;
    }
    /* The sum is a double only for precision, so it must overflow where the model's type would. */
    double deviation = squares > largest ? INFINITY : sqrt(squares / (double)length + epsilon);
    for (int64_t i = 0; i < length; i++)
        row[i].real /= deviation;
}

void array_normalize(Array *result, const Array *x, double epsilon, bool centered)
{
    Lines rows = lines_along(x, x->rank - 1);
    Scalar *row = allocate_elements(rows.length, sizeof *row);
    for (int64_t i = 0; i < rows.count; i++) {
        array_load(x, i * rows.length, 1, rows.length, row);
        normalize_row(row, rows.length, epsilon, centered, x->type == TYPE_F64 ? DBL_MAX : FLT_MAX);
        array_store(result, i * rows.length, rows.length, row);
    }
    free(row);
}
