#include "codegen/lower/access/strided.h"

#include "support/integers.h"

/* One load, and where in it each lane finds its element: -1 for a lane that it does not serve. */
typedef struct Piece {
    Dim start;
    int width, active;
    int places[MAX_LANES];
} Piece;

/*
 * The piece that serves the lowest waiting lane among those at a constant distance from `first`. It
 * stays between the elements of such lanes, which are known to lie in the buffer.
 */
static Piece find_piece(const Dim *at, const bool *is_served, int count, int first)
{
    bool is_waiting[MAX_LANES];
    int64_t distances[MAX_LANES], lowest = 0, highest = 0, begin = 0;
    for (int i = 0; i < count; i++) {
        is_waiting[i] = at[i].sum == at[first].sum && !is_served[i];
        distances[i] = at[i].sum == at[first].sum ? at[i].constant - at[first].constant : 0;
        lowest = smaller(lowest, distances[i]);
        highest = larger(highest, distances[i]);
        begin = is_waiting[i] ? smaller(begin, distances[i]) : begin;
    }
    Piece piece = {.width = 1};
    for (int i = 0; i < count; i++) {
        is_waiting[i] &= distances[i] - begin < count;
        while (is_waiting[i] && piece.width <= distances[i] - begin)
            piece.width *= 2;
    }
    begin = larger(smaller(begin, highest + 1 - piece.width), lowest);
    piece.start = dim_offset(at[first], begin);
    piece.active = (int)smaller(piece.width, highest + 1 - begin);
    for (int i = 0; i < count; i++)
        piece.places[i] = is_waiting[i] ? (int)(distances[i] - begin) : -1;
    return piece;
}

/* The piece's elements in the first lanes of a vector of `count`. */
static Expr load_piece(Builder *b, const Buffer *buffer, const Piece *piece, int count)
{
    uint8_t picks[MAX_LANES];
    for (int i = 0; i < count; i++)
        picks[i] = (uint8_t)(i % piece->width);
    Expr loaded = k_load_partial(b, buffer, piece->start, piece->width, dim(piece->active));
    return piece->width == 1 ? k_splat(b, loaded, count) : k_shuffle(b, loaded, NULL, picks, count);
}

Expr load_strided(Builder *b, const Buffer *buffer, Dim index, Lanes lanes, int *loads)
{
    int count = lanes.count;
    Dim at[MAX_LANES];
    bool is_served[MAX_LANES] = {0};
    Piece pieces[MAX_LANES / 2];
    for (int i = 0; i < count; i++)
        at[i] = lanes_pick(lanes, index, i);
    *loads = 0;
    for (int first = 0; first < count; first++) {
        while (!is_served[first]) {
            if (*loads == count / 2)
                return NULL;
            pieces[*loads] = find_piece(at, is_served, count, first);
            for (int i = 0; i < count; i++)
                is_served[i] |= pieces[*loads].places[i] >= 0;
            ++*loads;
        }
    }

    Expr result = NULL;
    uint8_t picks[MAX_LANES] = {0};
    for (const Piece *piece = pieces; piece < pieces + *loads; piece++) {
        Expr loaded = load_piece(b, buffer, piece, count);
        for (int i = 0; i < count; i++)
            if (piece->places[i] >= 0)
                picks[i] = (uint8_t)(piece->places[i] + (result ? count : 0));
        if (!result && *loads > 1) {
            result = loaded;
            continue;
        }
        result = k_shuffle(b, result ? result : loaded, result ? loaded : NULL, picks, count);
        for (int i = 0; i < count; i++)
            picks[i] = (uint8_t)i;
    }
    return result;
}
