/*
 * write_async text|json|html [each|colour|grouped|unfold|?FILTER]: writes the snapshots that
 * standard input describes. A line is a node, "!" and a finding, or "." to end a snapshot. A node's
 * fields, between tabs: depth kind edge state line cid polls poll_ns blocking name file place note
 * local.
 */
#include <stdio.h>
#include <unistd.h>

#include "base/scan.h"
#include "io/lines.h"
#include "tools/async/output/view.h"

static uint64_t take_number(struct st_slice *line)
{
    struct st_slice field = st_scan_until(line, '\t');
    uint64_t value;
    return st_scan_decimal(&field, &value) ? value : ST_POLLS_UNKNOWN;
}

static const char *take_text(struct st_async_tree *tree, struct st_slice *line)
{
    struct st_slice field = st_scan_until(line, '\t');
    return field.length ? st_arena_string(&tree->arena, field) : NULL;
}

static bool add_node(struct st_async_tree *tree, struct st_slice line)
{
    struct st_async_node node = {0};
    node.depth = (uint32_t)take_number(&line);
    node.kind = (uint8_t)take_number(&line);
    node.edge = (uint8_t)take_number(&line);
    node.state = (uint8_t)take_number(&line);
    node.line = (uint32_t)take_number(&line);
    node.cid = take_number(&line);
    node.polls = take_number(&line);
    node.poll_ns = node.longest_poll_ns = take_number(&line);
    node.blocking_polls = take_number(&line);
    node.name = take_text(tree, &line);
    node.file = take_text(tree, &line);
    node.place = take_text(tree, &line);
    node.note = take_text(tree, &line);
    node.is_library = node.file && strstr(node.file, "/registry/");

    struct st_async_local local = {.value = take_text(tree, &line)};
    if (local.value) {
        local.name = local.type = local.value;
        node.locals = st_arena_copy(&tree->arena, &local, sizeof local);
        node.local_count = 1;
    }
    return st_vec_push(&tree->nodes, node);
}

int main(int argc, char **argv)
{
    const char *option = argc > 2 ? argv[2] : "";
    struct st_async_view view = {
        .lists_each = strcmp(option, "each") == 0,
        .has_colour = strcmp(option, "colour") == 0,
        .groups_json = strcmp(option, "grouped") == 0,
        .unfolds = strcmp(option, "unfold") == 0,
        .filter = option[0] == '?' ? option + 1 : NULL,
    };
    while (strcmp(st_async_styles[view.style], argv[1]) != 0) {
        view.style++;
    }

    struct st_async_tree tree;
    struct st_buffer out = {0};
    struct st_lines lines;
    struct st_slice line;
    struct st_error err;
    st_async_tree_init(&tree);
    st_lines_init(&lines, STDIN_FILENO);
    bool ok = true;
    while (ok && st_lines_next(&lines, true, &line, &err) == ST_LINE) {
        if (st_scan_literal(&line, ".")) {
            tree.target = take_text(&tree, &line);
            st_async_view_put(&view, &tree, &out);
            st_async_tree_free(&tree);
            st_async_tree_init(&tree);
        } else if (st_scan_literal(&line, "!")) {
            ok = st_vec_push(&tree.findings, take_text(&tree, &line));
        } else {
            ok = add_node(&tree, line);
        }
    }
    st_async_view_end(&view, &out);
    ok = ok && st_buffer_flush(&out, STDOUT_FILENO, &err);

    st_async_tree_free(&tree);
    st_buffer_free(&out);
    st_lines_free(&lines);
    return !ok;
}
