/*
 * usage: unwind_rows FILE [--derive] < ADDRESSES
 *
 * Prints the rules at each address, in the notation of `readelf --debug-dump=frames-interp`. With
 * --derive they come from the code; a line then has the pc and the lookup pc, and perhaps the
 * function's start, its size, and 1 if it is a cold part.
 */
#include <inttypes.h>
#include <stdio.h>

#include "symbolize/file_source.h"
#include "unwind/module_code.h"
#include "unwind/table.h"

static void print_rule(const struct st_rule *rule)
{
    switch (rule->kind) {
    case ST_RULE_AT_OFFSET:
    case ST_RULE_IS_OFFSET:
        printf("%c%+d", rule->kind == ST_RULE_AT_OFFSET ? 'c' : 'v', rule->operand);
        break;
    case ST_RULE_IS_REGISTER:
        printf("r%u%+d", rule->source, rule->operand);
        break;
    default:
        printf("%s", rule->kind == ST_RULE_UNDEFINED ? "u" : "exp");
    }
}

static void print_row(const struct st_row *row)
{
    printf("cfa=");
    print_rule(&row->cfa);
    printf(" ra=");
    print_rule(&row->return_address);
    for (size_t i = 0; i < row->rule_count; i++) {
        printf(" %u=", row->rules[i].number);
        print_rule(&row->rules[i]);
    }
}

int main(int argc, char **argv)
{
    struct symtrail_options options = {sizeof options, SYMTRAIL_MAP_FILES};
    struct symtrail *symbolizer = symtrail_new(&options, NULL);
    struct symtrail_source *source = symtrail_open_file(symbolizer, argv[1], NULL);
    struct st_module *module = source ? st_file_source_module(source) : NULL;

    for (char line[80]; module && fgets(line, sizeof line, stdin); putchar('\n')) {
        struct st_code_query query = {.seeks_entry = true};
        struct st_code_reader code = st_module_code_reader(module);
        int is_fragment = 0;
        sscanf(line, "%" SCNx64 " %" SCNx64 " %" SCNx64 " %" SCNx64 " %d", &query.pc,
               &query.lookup_pc, &query.function, &query.function_size, &is_fragment);
        query.is_fragment = is_fragment;
        query.mode = (uint8_t)query.pc & module->elf->arch->mode_bit;
        query.pc -= query.mode;

        struct st_row derived;
        const struct st_row *row;
        if (argc > 2 && st_derive_row(&code, &query, &derived)) {
            print_row(&derived);
        } else if (argc == 2 && st_module_row(module, query.pc, &row) == ST_ROW_FOUND) {
            print_row(row);
        }
    }
    symtrail_close(source);
    symtrail_free(symbolizer);
    return 0;
}
