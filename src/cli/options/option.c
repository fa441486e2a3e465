#include "cli/options/option.h"

#include <assert.h>

#include "cli/options/help.h"

static void add_rows(struct st_option_table *table, const struct st_option *options,
                     struct st_option_row outer)
{
    for (const struct st_option *option = options; option && option->kind; option++) {
        struct st_option_row row = outer;
        row.option = option;
        if (option->kind == ST_OPTION_GROUP) {
            row.base = option->is_common ? 0 : outer.base + option->offset;
            row.is_common |= option->is_common;
            row.is_hidden |= option->is_hidden;
            add_rows(table, option->group, row);
        } else {
            assert(table->count < ST_MOST_OPTIONS);
            row.is_hidden |= !option->help;
            table->rows[table->count++] = row;
        }
    }
}

void st_option_table_init(struct st_option_table *table, const struct st_option *options)
{
    table->count = 0;
    add_rows(table, options, (struct st_option_row){0});
    add_rows(table, st_help_options, (struct st_option_row){0});
}

const struct st_option_row *st_option_named(const struct st_option_table *table,
                                            struct st_slice name)
{
    ST_EACH_OPTION (row, table) {
        if (row->option->name && st_slice_is(name, row->option->name)) {
            return row;
        }
    }
    return NULL;
}

const struct st_option_row *st_option_lettered(const struct st_option_table *table, int letter)
{
    ST_EACH_OPTION (row, table) {
        if (letter && row->option->letter == letter) {
            return row;
        }
    }
    return NULL;
}

const struct st_option_row *st_option_resolve(const struct st_option_table *table,
                                              const struct st_option_row *row)
{
    bool is_alias = row && row->option->kind == ST_OPTION_ALIAS;
    return is_alias ? st_option_named(table, st_slice_of(row->option->alias_of)) : row;
}

const char *st_option_choice(const struct st_option *option, size_t index)
{
    if (option->kind == ST_OPTION_NAME) {
        return option->name_at(index);
    }
    return option->kind != ST_OPTION_ALIAS && option->choices ? option->choices[index] : NULL;
}

void st_put_choices(struct st_buffer *out, const struct st_option *option, const char *after_first)
{
    st_put_format(out, "%s%s", st_option_choice(option, 0), after_first);
    for (size_t i = 1; st_option_choice(option, i); i++) {
        st_put(out, st_option_choice(option, i + 1) ? ", " : " or ");
        st_put(out, st_option_choice(option, i));
    }
}

void st_put_option_help(struct st_buffer *out, const struct st_option *option)
{
    if (st_option_choice(option, 0)) {
        bool is_format = option->kind == ST_OPTION_FORMAT;
        st_put_choices(out, option, is_format ? " (default)" : "");
        st_put(out, !*option->help ? "" : is_format ? "; " : ": ");
    }
    st_put(out, option->help);
    st_put(out, option->repeats ? "; may be repeated" : "");
}
