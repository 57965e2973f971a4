#include "cli/verify/difference.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

double tolerance_of(Type type)
{
    return type == TYPE_F64    ? 1e-9
           : type == TYPE_F32  ? 1e-4
           : type == TYPE_F16  ? 0x1p-9
           : type == TYPE_BF16 ? 0x1p-6
                               : 0;
}

static double number_at(const Tensor *tensor, int64_t index)
{
    return scalar_as_double(tensor->type, scalar_load(tensor->type, tensor->elements, index));
}

static int64_t count_of(const Tensor *tensor)
{
    return shape_count(tensor->shape).constant;
}

Ruler ruler_for(const Tensor *wanted, double tolerance)
{
    const double least_outlier = 8192, least_ratio = 64;
    double largest = 0, ordinary = 0, nearest_outlier = INFINITY;
    for (int64_t i = 0, count = count_of(wanted); i < count; i++) {
        double size = fabs(number_at(wanted, i));
        if (!isfinite(size))
            continue;
        largest = fmax(largest, size);
        if (size < least_outlier)
            ordinary = fmax(ordinary, size);
        else
            nearest_outlier = fmin(nearest_outlier, size);
    }
    bool has_outliers =
        tolerance == 0 && largest > ordinary && nearest_outlier > least_ratio * ordinary;
    return (Ruler){wanted, tolerance > 0 ? tolerance : tolerance_of(wanted->type), largest,
                   has_outliers ? fmax(ordinary, 1) : largest};
}

static double magnitude_for(const Ruler *ruler, int64_t index)
{
    bool is_outlier = fabs(number_at(ruler->wanted, index)) > ruler->largest_ordinary;
    return is_outlier ? ruler->largest : ruler->largest_ordinary;
}

double ruler_scale(const Ruler *ruler, int64_t index)
{
    return ruler->largest > 0 ? magnitude_for(ruler, index) : 1;
}

bool ruler_allows(const Ruler *ruler, int64_t index, double gap)
{
    /* A GPU may flush subnormals. */
    Type type = ruler->wanted->type;
    double flushed = type_is_float(type) && type != TYPE_F64 ? FLT_MIN : 0;
    return gap <= magnitude_for(ruler, index) * ruler->tolerance + flushed;
}

double gap_at(const Tensor *got, const Tensor *wanted, int64_t index)
{
    Type type = wanted->type;
    Scalar x = scalar_load(type, got->elements, index);
    Scalar y = scalar_load(type, wanted->elements, index);
    /* Large integers that differ may be the same double. */
    if (!type_is_float(type))
        return fmax(fabs(scalar_as_double(type, x) - scalar_as_double(type, y)),
                    x.integer != y.integer);
    if (x.real == y.real || (isnan(x.real) && isnan(y.real)))
        return 0;
    return isfinite(x.real - y.real) ? fabs(x.real - y.real) : INFINITY;
}

static bool has_same_bits(const Tensor *a, const Tensor *b, int64_t index)
{
    int64_t size = type_bytes(a->type);
    return memcmp((const char *)a->elements + index * size,
                  (const char *)b->elements + index * size, (size_t)size) == 0;
}

bool difference_is_of_shapes(const Difference *difference)
{
    return !shape_equal(difference->got_shape, difference->wanted_shape);
}

Difference measure_difference(const Tensor *got, const Tensor *wanted, double tolerance)
{
    Type type = wanted->type;
    Difference difference = {.type = type, .got_shape = got->shape, .wanted_shape = wanted->shape};
    ASSERT(computed_type(got->type) == computed_type(type));
    if (difference_is_of_shapes(&difference)) {
        difference.error = INFINITY;
        difference.count = 1;
        return difference;
    }
    Ruler ruler = ruler_for(wanted, tolerance);
    double worst = -1;
    for (int64_t i = 0, count = count_of(wanted); i < count; i++) {
        if (has_same_bits(got, wanted, i))
            continue;
        double gap = gap_at(got, wanted, i), error = gap / ruler_scale(&ruler, i);
        difference.count += tolerance == SAME_BITS || !ruler_allows(&ruler, i, gap);
        if (error > worst) {
            worst = difference.error = error;
            difference.worst = i;
            difference.got = scalar_load(type, got->elements, i);
            difference.wanted = scalar_load(type, wanted->elements, i);
        }
    }
    return difference;
}

Difference measure_differences(const Tensor *got, const Tensor *wanted, const Port *ports,
                               int count, double tolerance)
{
    Difference worst = {0};
    int64_t total = 0;
    for (int i = 0; i < count; i++) {
        Difference difference = measure_difference(&got[i], &wanted[i], tolerance);
        difference.number = i;
        difference.name = ports[i].name;
        total += difference.count;
        bool is_worse = !difference.count == !worst.count ? difference.error > worst.error
                                                          : difference.count > 0;
        if (!i || is_worse)
            worst = difference;
    }
    worst.count = total;
    return worst;
}

bool is_nearly_constant(const Tensor *tensor)
{
    double least = INFINITY, most = -INFINITY;
    int64_t count = count_of(tensor);
    for (int64_t i = 0; i < count; i++) {
        double x = number_at(tensor, i);
        least = isfinite(x) ? fmin(least, x) : least;
        most = isfinite(x) ? fmax(most, x) : most;
    }
    return count > 1 && (least > most || most - least <= 10 * tolerance_of(tensor->type) *
                                                             fmax(fabs(least), fabs(most)));
}

bool has_nan(const Tensor *tensor)
{
    for (int64_t i = 0, count = count_of(tensor); i < count; i++)
        if (isnan(number_at(tensor, i)))
            return true;
    return false;
}

int64_t count_infinities(const Tensor *tensor)
{
    int64_t infinities = 0;
    for (int64_t i = 0, count = count_of(tensor); i < count; i++)
        infinities += isinf(number_at(tensor, i)) != 0;
    return infinities;
}

Shape difference_position(const Difference *difference)
{
    return shape_delinearize(difference->wanted_shape, dim(difference->worst));
}

const char *element_string(Arena *arena, Type type, Scalar element)
{
    if (type_is_float(type))
        return arena_format(arena, "%.*g", type == TYPE_F64 ? 17 : 9, element.real);
    if (type == TYPE_U64)
        return arena_format(arena, "%" PRIu64, (uint64_t)element.integer);
    return arena_format(arena, "%" PRId64, element.integer);
}
