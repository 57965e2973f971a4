/* --report: the results as HTML, with a plot in SVG of the error along the network. */
#include "cli/verify/result.h"
#include "support/escape.h"
#include "support/file.h"

#include <math.h>

enum { WIDTH = 880, HEIGHT = 240, LEFT = 56, RIGHT = 16, TOP = 12, BOTTOM = 40, INSET = 8 };
/* Powers of ten. Errors of zero lie on the floor, and those of 1 or more at the top. */
enum { FLOOR = -10, CEILING = 0 };

static const char HEAD[] =
    "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
    "style-src 'unsafe-inline'\">\n"
    "<style>\n"
    ":root { color-scheme: light dark; --run: #2a6fdb; --own: #c77700; --fault: #d92d20; }\n"
    "body { font: 15px/1.5 system-ui, sans-serif; max-width: 880px; margin: 2em auto; "
    "padding: 0 1em; }\n"
    "h1 { font-size: 1.4em; } h2 { font-size: 1.1em; margin: 2em 0 .4em; }\n"
    "table { border-collapse: collapse; } td, th { padding: .15em 1.2em .15em 0; "
    "text-align: left; vertical-align: top; overflow-wrap: anywhere; }\n"
    "th, td:nth-child(2):not(:last-child) { white-space: nowrap; }\n"
    ".fault { color: var(--fault); font-weight: 600; } .run { color: var(--run); } "
    ".own { color: var(--own); }\n"
    "svg { width: 100%; height: auto; margin-top: 1em; } svg text { font-size: 12px; fill: "
    "currentColor; }\n"
    "svg line { stroke: currentColor; opacity: .15; } rect { fill: currentColor; }\n"
    "svg .limit { opacity: .6; stroke-width: 1; stroke-dasharray: 5 4; }\n"
    "polyline { fill: none; stroke: currentColor; stroke-width: 2; } circle { fill: currentColor; "
    "}\n"
    "circle.fault { fill: none; stroke: currentColor; stroke-width: 2; }\n"
    "</style>\n";

/* The outputs come after the last point. */
static double x_of(const Result *result, double point)
{
    double share = (point + 0.5) / (result->points.count + 1);
    return LEFT + INSET + share * (WIDTH - LEFT - RIGHT - 2 * INSET);
}

static double y_of(double error)
{
    double power = fmin(fmax(error > 0 ? log10(error) : FLOOR, FLOOR), CEILING);
    return TOP + (CEILING - power) / (CEILING - FLOOR) * (HEIGHT - TOP - BOTTOM);
}

static void print_axes(Text *text, const Result *result)
{
    enum { MOST_TICKS = 10 };
    for (int power = FLOOR; power <= CEILING; power += 2) {
        const char *label = power == FLOOR     ? "0"
                            : power == CEILING ? "&#8805; 1"
                                               : arena_format(text->arena, "1e%d", power);
        double y = y_of(pow(10, power));
        text_printf(text, "<line x1=\"%d\" x2=\"%d\" y1=\"%.1f\" y2=\"%.1f\"/>", LEFT,
                    WIDTH - RIGHT, y, y);
        text_printf(text, "<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%s</text>\n", LEFT - INSET,
                    y + 4, label);
    }
    int step = 1; /* 1, 2, 5, 10, 20, 50, ... */
    for (int turn = 0; result->points.count > step * MOST_TICKS; turn++)
        step = turn % 3 == 1 ? step * 5 / 2 : step * 2;
    for (int i = 0; i < result->points.count; i += step)
        text_printf(text, "<text x=\"%.1f\" y=\"%d\" text-anchor=\"middle\">%d</text>",
                    x_of(result, i), HEIGHT - BOTTOM + 18, i);
    text_printf(text,
                "\n<text x=\"%d\" y=\"%d\" text-anchor=\"middle\">kernels, in the order in which "
                "they run, and then the outputs</text>\n",
                (LEFT + WIDTH - RIGHT) / 2, HEIGHT - 4);
}

/* A step for each tensor, since the tolerance depends on its type. */
static void print_tolerances(Text *text, const Result *result, double tolerance)
{
    text_put(text, "<polyline class=\"limit\" points=\"");
    for (int i = 0; i <= result->points.count; i++) {
        Type type = i < result->points.count ? result->points.items[i].type : result->overall.type;
        double y = y_of(tolerance > 0 ? tolerance : tolerance_of(type));
        text_printf(text, "%.1f,%.1f %.1f,%.1f ", x_of(result, i - 0.5), y, x_of(result, i + 0.5),
                    y);
    }
    text_put(text, "\"/>\n");
}

static void print_outputs(Text *text, const Result *result)
{
    enum { HALF_SIDE = 4 };
    text_printf(text,
                "<rect class=\"run\" x=\"%.1f\" y=\"%.1f\" width=\"%d\" height=\"%d\"><title>The "
                "outputs: %s</title></rect>\n",
                x_of(result, result->points.count) - HALF_SIDE,
                y_of(result->overall.error) - HALF_SIDE, 2 * HALF_SIDE, 2 * HALF_SIDE,
                error_string(text->arena, result->overall.error));
}

static void print_plot(Text *text, const Result *result, double tolerance)
{
    Arena *arena = text->arena;
    text_printf(text,
                "<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"Error along the network\">\n",
                WIDTH, HEIGHT);
    print_axes(text, result);
    print_tolerances(text, result, tolerance);
    print_outputs(text, result);
    text_put(text, "<polyline class=\"run\" points=\"");
    for (int i = 0; i < result->points.count; i++)
        text_printf(text, "%.1f,%.1f ", x_of(result, i), y_of(result->points.items[i].error));
    text_put(text, "\"/>\n");
    for (int i = 0; i < result->points.count; i++) {
        const Point *point = &result->points.items[i];
        const char *place =
            arena_format(arena, "cx=\"%.1f\" cy=\"%.1f\"", x_of(result, i), y_of(point->own_error));
        if (point->is_fault)
            text_printf(text, "<circle class=\"fault\" %s r=\"8\"/>\n", place);
        text_printf(
            text,
            "<circle class=\"own\" %s r=\"3\"><title>%s: %s alone, %s so far</title></circle>\n",
            place, escape_html(arena, origin_string(arena, point->origin)),
            error_string(arena, point->own_error), error_string(arena, point->error));
    }
    text_put(text, "</svg>\n");
}

static const char *verdict_html(Arena *arena, const Result *result)
{
    return verdict_is_fault(result->verdict)
               ? arena_format(arena, "<span class=\"fault\">%s</span>", result_words(result))
               : result_words(result);
}

static void print_summary(Text *text, const Verification *verification)
{
    Arena *arena = text->arena;
    text_put(text, "<table>\n<tr><th>Target<th>Error<th>Verdict<th>On\n");
    for (int i = 0; i < verification->results.count; i++) {
        const Result *result = &verification->results.items[i];
        const char *place = result->verdict == VERDICT_SKIPPED ? result->remark : result->device;
        text_printf(text, "<tr><th>%s<td>%s<td>%s<td>%s\n", escape_html(arena, result->name),
                    result->outputs ? error_string(arena, result->overall.error) : "",
                    verdict_html(arena, result), escape_html(arena, place ? place : ""));
    }
    text_put(text, "</table>\n");
    for (int i = 0; i < verification->warnings.count; i++)
        text_printf(text, "<p class=\"own\">Warning: %s\n",
                    escape_html(arena, verification->warnings.items[i]));
    text_put(text,
             "<p>An error is the largest difference from the evaluator, over the tensor's largest "
             "value. In the plots, <span class=\"run\">the line</span> is the error as it builds "
             "up, and <span class=\"own\">each dot</span> is that of one kernel on the evaluator's "
             "inputs; point at it for its node. The square is the error of the outputs, and the "
             "dashes are the tolerance for each tensor's type.\n");
}

void verification_print_page(Text *text, const Verification *verification)
{
    Arena *arena = text->arena;
    const Options *options = verification->subject->model->options;
    const char *name = escape_html(arena, path_name(options->compile.model));
    text_printf(text, "%s<title>%s: onnxcc verify</title>\n<h1>%s</h1>\n", HEAD, name, name);
    print_summary(text, verification);
    for (int i = 0; i < verification->results.count; i++) {
        const Result *result = &verification->results.items[i];
        Facts facts = result_facts(result, arena);
        if (!facts.count && !result->points.count)
            continue;
        text_printf(text, "<h2>%s: %s</h2>\n<table>\n", escape_html(arena, result->name),
                    verdict_html(arena, result));
        for (int j = 0; j < facts.count; j++)
            text_printf(text, "<tr><th>%s<td>%s\n", facts.items[j].label,
                        escape_html(arena, facts.items[j].text));
        text_put(text, "</table>\n");
        if (result->points.count)
            print_plot(text, result, options->tolerance);
    }
    text_put(text, "</html>\n");
}
