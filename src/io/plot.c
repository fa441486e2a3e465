#include "io/plot.h"

#include "io/markup.h"

#define LEFT 70
#define WIDTH 560
#define TOP 44
#define HEIGHT 260
#define BOTTOM 62
#define INSET 16 /* between the frame and the outermost points */
#define LEGEND_STEP 18
#define CHARACTER_WIDTH 7
#define MOST_X_LABELS 9

/* Okabe and Ito's colours, which stay apart for the colour-blind. */
static const char *const colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                      "#e69f00", "#56b4e9", "#000000"};
static const char *const dashes[] = {"none", "7 3", "2 3", "9 3 2 3"};

struct axes {
    unsigned lowest; /* powers of two */
    unsigned highest;
    double y_step;
    unsigned y_steps;
};

void st_chart_add(struct st_chart *chart, struct st_arena *arena, struct st_slice series,
                  uint64_t x, double y)
{
    struct st_plot_point point = {st_intern(&chart->series, arena, series), x, y};
    chart->failed |= point.series == ST_NOT_INTERNED || !st_vec_push(&chart->points, point);
}

static struct axes find_axes(const struct st_chart *chart)
{
    struct axes axes = {.lowest = 63, .y_step = 0.001};
    double top = 0;
    ST_VEC_EACH (point, &chart->points) {
        top = point->y > top ? point->y : top;
        if (point->x) {
            axes.lowest = (unsigned)st_min(axes.lowest, st_bit_width(point->x) - 1);
            axes.highest = (unsigned)st_max(axes.highest, st_bit_width(point->x - 1));
        }
    }
    axes.lowest = (unsigned)st_min(axes.lowest, axes.highest);
    for (unsigned i = 0; axes.y_step * 6 < top; i++) {
        axes.y_step *= i % 3 == 1 ? 2.5 : 2;
    }
    axes.y_steps = (unsigned)(top / axes.y_step) + 1;
    return axes;
}

/* To a hundredth, which is less than a pixel, and without the maths library. */
static double binary_logarithm(uint64_t x)
{
    unsigned whole = st_bit_width(x | 1) - 1;
    double rest = (double)x / (double)(1ULL << whole) - 1;
    return whole + rest + 0.346 * rest * (1 - rest);
}

static double x_at(const struct axes *axes, uint64_t x)
{
    if (axes->highest == axes->lowest) {
        return LEFT + WIDTH / 2.0;
    }
    double share = (binary_logarithm(x) - axes->lowest) / (axes->highest - axes->lowest);
    return LEFT + INSET + share * (WIDTH - 2 * INSET);
}

static double y_at(const struct axes *axes, double y)
{
    return TOP + HEIGHT * (1 - y / (axes->y_step * axes->y_steps));
}

static void put_axes(struct st_buffer *out, const struct st_chart *chart, const struct axes *axes)
{
    st_put_format(out, "<text class=\"title\" x=\"%d\" y=\"%d\">%s</text>\n", LEFT, TOP - 16,
                  chart->title);
    for (unsigned step = 0; step <= axes->y_steps; step++) {
        double y = y_at(axes, step * axes->y_step);
        st_put_format(out,
                      "<path class=\"grid\" d=\"M%d %.1fh%d\"/>"
                      "<text class=\"end\" x=\"%d\" y=\"%.1f\">%g</text>\n",
                      LEFT, y, WIDTH, LEFT - 6, y + 4, step * axes->y_step);
    }
    unsigned stride = (axes->highest - axes->lowest) / MOST_X_LABELS + 1;
    for (unsigned power = axes->lowest; power <= axes->highest; power += stride) {
        double x = x_at(axes, 1ULL << power);
        st_put_format(out,
                      "<path class=\"grid\" d=\"M%.1f %dv%d\"/>"
                      "<text class=\"middle\" x=\"%.1f\" y=\"%d\">",
                      x, TOP, HEIGHT, x, TOP + HEIGHT + 18);
        chart->put_x(out, 1ULL << power);
        st_put(out, "</text>\n");
    }
    st_put_format(out,
                  "<text class=\"middle\" x=\"%d\" y=\"%d\">%s</text>\n"
                  "<text class=\"middle\" transform=\"translate(20 %d) rotate(-90)\">%s</text>\n",
                  LEFT + WIDTH / 2, TOP + HEIGHT + 40, chart->x_title, TOP + HEIGHT / 2,
                  chart->y_title);
}

static void put_series(struct st_buffer *out, const struct st_chart *chart, const struct axes *axes,
                       const struct st_plot_point *first, const struct st_plot_point *end)
{
    const char *colour = colours[first->series % ST_COUNT(colours)];
    unsigned radius = 2 + first->series % 4 * 3 / 2; /* so that equal series show as rings */
    unsigned legend_y = TOP + 6 + first->series * LEGEND_STEP;
    st_put_format(out, "<g stroke=\"%s\"><path class=\"line\" stroke-dasharray=\"%s\" ", colour,
                  dashes[first->series / ST_COUNT(colours) % ST_COUNT(dashes)]);
    st_put_format(out, "d=\"M%d %uh28", LEFT + WIDTH + 16, legend_y);
    for (const struct st_plot_point *point = first; point < end; point++) {
        if (point->x) {
            st_put_format(out, "%c%.1f %.1f", point == first || !point[-1].x ? 'M' : 'L',
                          x_at(axes, point->x), y_at(axes, point->y));
        } else {
            st_put_format(out, "M%d %.1fh%d", LEFT, y_at(axes, point->y), WIDTH);
        }
    }
    st_put(out, "\"/>\n");

    for (const struct st_plot_point *point = first; point < end; point++) {
        if (point->x) {
            st_put_format(out, "<circle r=\"%u\" cx=\"%.1f\" cy=\"%.1f\"><title>", radius,
                          x_at(axes, point->x), y_at(axes, point->y));
            chart->put_x(out, point->x);
            st_put_format(out, ": %.3g%%</title></circle>\n", point->y);
        }
    }
    st_put_format(out, "<text x=\"%d\" y=\"%u\">", LEFT + WIDTH + 50, legend_y + 4);
    st_put_markup(out, chart->series.keys.items[first->series]);
    st_put(out, "</text></g>\n");
}

static int compare_points(const void *left, const void *right)
{
    const struct st_plot_point *a = left;
    const struct st_plot_point *b = right;
    return st_compare(a->series, b->series) ?: st_compare(a->x, b->x);
}

static void put_chart(struct st_buffer *out, struct st_chart *chart)
{
    struct st_plot_point *points = chart->points.items;
    qsort(points, chart->points.count, sizeof *points, compare_points);
    struct axes axes = find_axes(chart);
    put_axes(out, chart, &axes);
    for (size_t first = 0, end = 1; first < chart->points.count; end++) {
        if (end == chart->points.count || points[end].series != points[first].series) {
            put_series(out, chart, &axes, &points[first], &points[end]);
            first = end;
        }
    }
}

static size_t height_of(const struct st_chart *chart)
{
    size_t legend = chart->series.keys.count * LEGEND_STEP;
    return chart->points.count ? TOP + st_max(HEIGHT + BOTTOM, legend) : 0;
}

void st_plot_finish(struct st_chart *charts, size_t count, struct st_buffer *out)
{
    size_t height = 0;
    size_t longest_name = 0;
    for (size_t i = 0; i < count; i++) {
        height += height_of(&charts[i]);
        ST_VEC_EACH (name, &charts[i].series.keys) {
            longest_name = st_max(longest_name, name->length);
        }
    }
    st_put_format(out,
                  "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%zu\" height=\"%zu\">\n"
                  "<style>text{font:12px sans-serif;fill:#222;stroke:none}circle{fill:#fff0}"
                  ".title{font-size:15px;"
                  "font-weight:bold}.middle{text-anchor:middle}.end{text-anchor:end}"
                  ".grid{stroke:#ddd}.line{fill:none;stroke-width:2}</style>\n"
                  "<rect width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
                  LEFT + WIDTH + 64 + longest_name * CHARACTER_WIDTH, height);

    size_t top = 0;
    for (size_t i = 0; i < count; i++) {
        if (charts[i].points.count) {
            st_put_format(out, "<g transform=\"translate(0 %zu)\">\n", top);
            put_chart(out, &charts[i]);
            st_put(out, "</g>\n");
            top += height_of(&charts[i]);
        }
        out->failed |= charts[i].failed;
        st_interner_free(&charts[i].series);
        st_vec_free(&charts[i].points);
    }
    st_put(out, "</svg>\n");
}
