#include "cli/data/npy.h"

#include <ctype.h>
#include <iconv.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"
enum { MAGIC_BYTES = sizeof MAGIC - 1, VERSION_BYTES = 2, CHARACTER_BYTES = 4 };

/* What the header, a Python dictionary, says. */
typedef struct Layout {
    Type type;
    Shape shape;
    bool is_big_endian, is_fortran;
    size_t width; /* Of an element. A string is padded to it with zeros */
    size_t unit;  /* Of what has a byte order: a number, or a string's character */
} Layout;

bool npy_recognize(Bytes bytes)
{
    return bytes.size >= MAGIC_BYTES && memcmp(bytes.data, MAGIC, MAGIC_BYTES) == 0;
}

bool npy_has_type(Type type)
{
    return storage_type(type) == type || type == TYPE_BOOL || type == TYPE_F16 ||
           type == TYPE_STRING;
}

/* "f4", say, or NULL for a string or a type that NumPy lacks. */
static const char *type_code(Arena *arena, Type type)
{
    static const char letters[] = {
        [CLASS_BOOL] = 'b', [CLASS_SIGNED] = 'i', [CLASS_UNSIGNED] = 'u', [CLASS_FLOAT] = 'f'};
    if (!npy_has_type(type) || type == TYPE_STRING)
        return NULL;
    return arena_format(arena, "%c%d", letters[type_class(type)], type_bytes(type));
}

/* The text after `key` and its colon, or "". */
static const char *value_of(const char *header, const char *key)
{
    const char *found = strstr(header, key);
    if (!found)
        return "";
    found += strlen(key);
    found += strspn(found, "'\"");
    return found + strspn(found, ": ");
}

static bool parse_type(Layout *layout, const char *value, Diagnostic *diagnostic)
{
    bool is_quoted = *value == '\'' || *value == '"';
    const char *text = value + is_quoted;
    const char *code = arena_format(diagnostic->arena, "%.*s", (int)strcspn(text, "'\""), text);
    const char *kind = code + strspn(code, "<>|=");
    layout->is_big_endian = *code == '>';
    if (is_quoted && (*kind == 'U' || *kind == 'S')) {
        layout->type = TYPE_STRING;
        layout->unit = *kind == 'U' ? CHARACTER_BYTES : 1;
        size_t length = strtoul(kind + 1, NULL, 10);
        layout->width = length * layout->unit;
        if (length > 0 && length <= DIM_LIMIT)
            return true;
    }
    for (int type = 0; type < TYPE_COUNT && is_quoted; type++) {
        const char *known = type_code(diagnostic->arena, (Type)type);
        if (known && strcmp(kind, known) == 0) {
            layout->type = (Type)type;
            layout->width = layout->unit = (size_t)type_bytes(layout->type);
            return true;
        }
    }
    return fail(diagnostic, STATUS_REFUSED,
                "its dtype is %s; save bools, integers, floats, or strings as .astype(str), or use "
                "a .pb file",
                is_quoted ? code : "not a plain one");
}

static bool parse_shape(Shape *shape, const char *value)
{
    if (*value++ != '(')
        return false;
    while (isdigit((unsigned char)*value) && shape->rank < MAX_RANK) {
        int64_t size = 0;
        while (isdigit((unsigned char)*value) && size <= DIM_LIMIT)
            size = size * 10 + (*value++ - '0');
        if (size > DIM_LIMIT)
            return false;
        shape_push(shape, dim(size));
        value += strspn(value, "L, ");
    }
    return *value == ')';
}

static bool parse_header(Layout *layout, const char *header, Diagnostic *diagnostic)
{
    if (!parse_shape(&layout->shape, value_of(header, "shape")))
        return fail(diagnostic, STATUS_REFUSED,
                    "its header has no shape of at most %d axes, each at most %d", MAX_RANK,
                    (int)DIM_LIMIT);
    layout->is_fortran = *value_of(header, "fortran_order") == 'T';
    return parse_type(layout, value_of(header, "descr"), diagnostic);
}

/* Takes the header off the front of the bytes. NULL if they end too soon. */
static const char *take_header(Bytes *bytes, Arena *arena)
{
    size_t start = MAGIC_BYTES + VERSION_BYTES, length = 0;
    size_t length_bytes = bytes->size >= start && bytes->data[MAGIC_BYTES] == 1 ? 2 : 4;
    if (bytes->size < start + length_bytes)
        return NULL;
    for (size_t i = 0; i < length_bytes; i++)
        length |= (size_t)bytes->data[start++] << 8 * i;
    if (length > bytes->size - start)
        return NULL;
    Text header = {.arena = arena};
    text_append(&header, (const char *)bytes->data + start, length);
    *bytes = (Bytes){bytes->data + start + length, bytes->size - start - length};
    return text_string(&header);
}

/* SIZE_MAX if the extents, other than zeros, are too many to count. */
static size_t count_elements(Shape shape)
{
    int64_t count = 1;
    bool is_empty = false;
    for (int i = 0; i < shape.rank; i++) {
        if (!shape.dims[i].constant)
            is_empty = true;
        else if (__builtin_mul_overflow(count, shape.dims[i].constant, &count))
            return SIZE_MAX;
    }
    return is_empty ? 0 : (size_t)count;
}

/* Where the element at a row-major index lies in column-major order. */
static size_t fortran_index(const Shape *shape, size_t index)
{
    size_t result = 0;
    for (int axis = shape->rank - 1; axis >= 0; axis--) {
        size_t size = (size_t)shape->dims[axis].constant;
        result = result * size + index % size;
        index /= size;
    }
    return result;
}

static void copy_elements(unsigned char *to, const unsigned char *from, size_t count,
                          const Layout *layout)
{
    size_t width = layout->width, flip = layout->is_big_endian ? layout->unit - 1 : 0;
    for (size_t i = 0; i < count; i++) {
        size_t source = layout->is_fortran ? fortran_index(&layout->shape, i) : i;
        for (size_t byte = 0; byte < width; byte++)
            to[i * width + byte] = from[source * width + (byte ^ flip)];
        if (layout->type == TYPE_BOOL)
            to[i] = to[i] != 0;
    }
}

/* NumPy's characters are UCS-4. The result has no data if the text is not valid. */
static Bytes recode(iconv_t converter, Bytes text, Arena *arena)
{
    size_t room = text.size * CHARACTER_BYTES, left = room;
    char *from = (char *)text.data, *start = arena_allocate(arena, room, 1), *to = start;
    bool is_valid = iconv(converter, &from, &text.size, &to, &left) == 0;
    return (Bytes){is_valid ? (unsigned char *)start : NULL, room - left};
}

static const int32_t *intern_elements(const unsigned char *elements, size_t count,
                                      const Layout *layout, StringTable *strings, Arena *arena)
{
    static const unsigned char padding[CHARACTER_BYTES];
    int32_t *indices = ARENA_ARRAY(arena, int32_t, count);
    iconv_t converter = iconv_open("UTF-8", "UCS-4LE");
    for (size_t i = 0; indices && i < count; i++) {
        Bytes text = {elements + i * layout->width, layout->width};
        while (text.size &&
               memcmp(text.data + text.size - layout->unit, padding, layout->unit) == 0)
            text.size -= layout->unit;
        if (layout->unit == CHARACTER_BYTES)
            text = recode(converter, text, arena);
        if (text.data)
            indices[i] = string_table_intern(strings, text);
        else
            indices = NULL;
    }
    iconv_close(converter);
    return indices;
}

/* Each string in UCS-4, padded to the longest. NULL if one would not come back as it is. */
static const void *pad_elements(const Tensor *tensor, const StringTable *strings, size_t *width,
                                Arena *arena)
{
    size_t count = (size_t)shape_count(tensor->shape).constant;
    Bytes *texts = ARENA_ARRAY(arena, Bytes, count);
    iconv_t converter = iconv_open("UCS-4LE", "UTF-8");
    bool is_whole = true;
    *width = CHARACTER_BYTES;
    for (size_t i = 0; i < count; i++) {
        Bytes text = strings->texts.items[((const int32_t *)tensor->elements)[i]];
        texts[i] = recode(converter, text, arena);
        is_whole &= texts[i].data && (!text.size || text.data[text.size - 1]);
        *width = texts[i].size > *width ? texts[i].size : *width;
    }
    iconv_close(converter);
    unsigned char *padded = is_whole ? arena_allocate(arena, count, *width) : NULL;
    for (size_t i = 0; is_whole && i < count; i++)
        memcpy(padded + i * *width, texts[i].data, texts[i].size);
    return padded;
}

bool npy_decode(Tensor *tensor, StringTable *strings, Bytes bytes, Arena *arena,
                Diagnostic *diagnostic)
{
    Layout layout = {.width = 1};
    const char *header = take_header(&bytes, arena);
    if (!header)
        return fail(diagnostic, STATUS_REFUSED, "it is truncated inside its header");
    if (!parse_header(&layout, header, diagnostic))
        return false;
    size_t count = count_elements(layout.shape), width = layout.width;
    if (count > bytes.size / width)
        return fail(diagnostic, STATUS_REFUSED, "it is truncated: %zu bytes cannot hold %s %s",
                    bytes.size, type_name(layout.type), shape_string(arena, layout.shape));
    unsigned char *elements = arena_allocate(arena, count, width);
    copy_elements(elements, bytes.data, count, &layout);
    *tensor = (Tensor){layout.type, layout.shape, elements};
    if (layout.type == TYPE_STRING)
        tensor->elements = intern_elements(elements, count, &layout, strings, arena);
    return tensor->elements || fail(diagnostic, STATUS_REFUSED, "a string in it is not Unicode");
}

bool npy_encode(Text *bytes, const Tensor *tensor, const StringTable *strings,
                Diagnostic *diagnostic)
{
    enum { PREAMBLE_BYTES = MAGIC_BYTES + VERSION_BYTES + 2, ALIGNMENT = 64 };
    const char *code = type_code(bytes->arena, tensor->type);
    const void *elements = tensor->elements;
    size_t width = (size_t)type_bytes(tensor->type);
    if (tensor->type == TYPE_STRING) {
        elements = pad_elements(tensor, strings, &width, bytes->arena);
        if (!elements)
            return fail(diagnostic, STATUS_USAGE,
                        "a .npy file cannot hold a string that is not UTF-8, or that ends with a "
                        "NUL; add --format pb");
        code = arena_format(bytes->arena, "U%zu", width / CHARACTER_BYTES);
    }
    if (!code)
        return fail(diagnostic, STATUS_USAGE, "a .npy file cannot hold %s; add --format pb",
                    type_name(tensor->type));
    Text header = {.arena = bytes->arena};
    text_printf(&header, "{'descr': '<%s', 'fortran_order': False, 'shape': (", code);
    for (int i = 0; i < tensor->shape.rank; i++)
        text_printf(&header, "%" PRId64 ", ", tensor->shape.dims[i].constant);
    text_put(&header, ")}");
    while ((PREAMBLE_BYTES + header.length + 1) % ALIGNMENT)
        text_put(&header, " ");
    text_put(&header, "\n");

    const unsigned char version_and_length[] = {1, 0, header.length & 0xff, header.length >> 8};
    text_put(bytes, MAGIC);
    text_append(bytes, (const char *)version_and_length, sizeof version_and_length);
    text_append(bytes, header.bytes, header.length);
    text_append(bytes, elements, (size_t)shape_count(tensor->shape).constant * width);
    return true;
}
