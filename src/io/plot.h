/* Line charts in one SVG picture, one below the other. The x axis doubles; y is a percentage. */
#pragma once

#include "base/buffer.h"
#include "base/intern.h"

struct st_plot_point {
    uint32_t series;
    uint64_t x; /* 0 if it has no place on the axis: it is drawn as a level line */
    double y;
};

/* Set the first members, and zero the rest. */
struct st_chart {
    const char *title;
    const char *x_title;
    const char *y_title;
    void (*put_x)(struct st_buffer *out, uint64_t x);

    /* The rest is private. */
    struct st_interner series;
    ST_VEC(struct st_plot_point) points;
    bool failed;
};

/* Adds a point to the series of that name, which is copied to the arena. */
void st_chart_add(struct st_chart *chart, struct st_arena *arena, struct st_slice series,
                  uint64_t x, double y);

/* Appends the picture of those charts that have points, and frees them all. */
void st_plot_finish(struct st_chart *charts, size_t count, struct st_buffer *out);
