/* Expressions, and walks over stacks that are laid out by hand. */
#include "unit.h"

#include "unwind/expression.h"
#include "unwind/walk.h"

#define STACK 0x7000
#define CODE 0x1000
#define CODE_SIZE 0x100

static uint64_t stack[32];
static uint8_t code[CODE_SIZE];

static enum st_stop_reason evaluate(const uint8_t *bytes, size_t size, uint64_t *result)
{
    uint8_t padded[32 + ST_SLACK] = {0};
    memcpy(padded, bytes, size);
    stack[0] = htole64(0x1122334455667788);
    struct st_registers registers = {.pc = 0x102c};
    st_register_set(&registers, 7, STACK);
    struct st_memory memory = {STACK, sizeof stack, (const uint8_t *)stack};
    struct st_expression_input input = {&registers, &memory, .pc_number = 16, .bias = 0x100};
    return st_evaluate(st_cursor_over(padded, size, false), &input, result);
}

#define BYTES(...) (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__})

static void check_value(int64_t expected, const uint8_t *bytes, size_t size)
{
    uint64_t result;
    assert_int_equal(evaluate(bytes, size, &result), ST_STOP_NOT_YET);
    assert_int_equal(result, expected);
}

static void check_failure(enum st_stop_reason expected, const uint8_t *bytes, size_t size)
{
    uint64_t result;
    assert_int_equal(evaluate(bytes, size, &result), expected);
}

/* Opcodes are from DWARF 5, table 7.9. 0x30 + N is the literal N. */
static void expressions_give_their_values(void **state)
{
    (void)state;
    check_value(-2, BYTES(0x09, 0xfe));                      /* const1s */
    check_value(0xfffe, BYTES(0x0a, 0xfe, 0xff));            /* const2u */
    check_value(-129, BYTES(0x11, 0xff, 0x7e));              /* consts */
    check_value(0x105, BYTES(0x03, 5, 0, 0, 0, 0, 0, 0, 0)); /* addr */
    check_value(0x1122334455667788, BYTES(0x77, 0, 0x06));   /* breg7, deref */
    check_value(0x6677, BYTES(0x92, 7, 1, 0x94, 2));         /* bregx, deref_size */
    check_value(-3, BYTES(0x37, 0x1f, 0x32, 0x1b));          /* neg, div */
    check_value(1, BYTES(0x37, 0x33, 0x1d));                 /* mod */
    check_value(-4, BYTES(0x37, 0x20, 0x31, 0x26));          /* not, shra */
    check_value(7, BYTES(0x37, 0x1f, 0x19));                 /* abs */
    check_value(1, BYTES(0x31, 0x1f, 0x30, 0x2d));           /* lt is signed */
    check_value(4, BYTES(0x31, 0x35, 0x16, 0x1c));           /* swap, minus */
    check_value(2, BYTES(0x31, 0x32, 0x33, 0x17));           /* rot */
    check_value(3, BYTES(0x31, 0x32, 0x33, 0x17, 0x15, 2));  /* rot, pick */
    check_value(5, BYTES(0x35, 0x31, 0x28, 1, 0, 0x36));     /* bra */
    check_value(6, BYTES(0x35, 0x30, 0x28, 1, 0, 0x36));

    /* The CFA in a PLT entry: rsp + 8 + ((rip & 15) >= 11) * 8 */
    check_value(STACK + 16, BYTES(0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22));
}

static void bad_expressions_say_why(void **state)
{
    (void)state;
    check_failure(ST_STOP_BAD_RULES, BYTES(0x22));                   /* nothing to add */
    check_failure(ST_STOP_BAD_RULES, BYTES(0x31, 0x30, 0x1b));       /* 1 / 0 */
    check_failure(ST_STOP_BAD_RULES, BYTES(0x31, 0x2f, 0xfd, 0xff)); /* endless */
    check_failure(ST_STOP_BAD_RULES, BYTES(0x31, 0x2f, 0xfc, 0xff)); /* endless, and growing */
    check_failure(ST_STOP_BAD_RULES, BYTES(0x31, 0x2f, 0xf0, 0xff)); /* out of the expression */
    check_failure(ST_STOP_BAD_RULES, BYTES(0x0c, 1));                /* cut short */
    check_failure(ST_STOP_LOST_REGISTER, BYTES(0x73, 0));
    check_failure(ST_STOP_NOT_SAVED, BYTES(0x30, 0x06));
}

static void rules_of_rv32_load_four_bytes(void **state)
{
    (void)state;
    static const uint8_t expression[4 + ST_SLACK] = {3, 0x72, 0, 0x06}; /* breg2, deref */
    static const struct st_unwind_target target = {&st_arch_riscv32,
                                                   {STACK, sizeof stack, (const uint8_t *)stack}};
    stack[0] = htole64(0x1122334455667788);
    struct st_lazy_section content;
    st_lazy_section_wrap(&content, ".eh_frame", expression, 4);
    struct st_row row = {.cfa = {ST_RULE_IS_EXPRESSION}, .expressions = &content};
    struct st_walk walk = {.target = &target, .row = &row};
    st_register_set(&walk.frame.registers, target.arch->sp, STACK);
    assert_true(st_walk_find_cfa(&walk));
    assert_int_equal(walk.frame.cfa, 0x55667788);
}

static bool ends_in_call(const uint8_t *bytes, size_t size)
{
    uint8_t window[ST_CALL_BYTES];
    memset(window, 0x90, sizeof window);
    memcpy(window + sizeof window - size, bytes, size);
    return st_arch_x86_64.call_before(window, CODE).is_call;
}

/* The bytes are the GNU assembler's. */
static void all_forms_of_x86_call_are_known(void **state)
{
    (void)state;
    assert_true(ends_in_call(BYTES(0xe8, 1, 2, 3, 4)));
    assert_true(ends_in_call(BYTES(0x41, 0xff, 0xd4)));             /* *%r12 */
    assert_true(ends_in_call(BYTES(0xff, 0x10)));                   /* *(%rax) */
    assert_true(ends_in_call(BYTES(0xff, 0x55, 8)));                /* *8(%rbp) */
    assert_true(ends_in_call(BYTES(0xff, 0x14, 0x24)));             /* *(%rsp) */
    assert_true(ends_in_call(BYTES(0xff, 0x54, 0x24, 8)));          /* *8(%rsp) */
    assert_true(ends_in_call(BYTES(0xff, 0x15, 1, 2, 3, 4)));       /* *N(%rip) */
    assert_true(ends_in_call(BYTES(0xff, 0x90, 1, 2, 3, 4)));       /* *N(%rax) */
    assert_true(ends_in_call(BYTES(0xff, 0x14, 0xc5, 1, 2, 3, 4))); /* *N(,%rax,8) */
    assert_false(ends_in_call(BYTES(0xff, 0xe0)));                  /* jmp *%rax */
    assert_false(ends_in_call(BYTES(0xff, 0x55)));
}

static bool find_code(void *context, uint64_t runtime_addr, struct st_code_range *range)
{
    (void)context;
    *range = (struct st_code_range){CODE, CODE_SIZE};
    return runtime_addr - CODE < CODE_SIZE;
}

static enum st_memory_status read_code(void *context, uint64_t runtime_addr, void *to, size_t size)
{
    (void)context;
    return st_memory_read(&(struct st_memory){CODE, CODE_SIZE, code}, runtime_addr, to, size);
}

/* Walks generated x86-64 code, in which CODE + 0x10 and CODE + 0x20 follow calls. */
static struct st_walk walk_from(uint64_t fp)
{
    static const struct st_unwind_target target = {
        &st_arch_x86_64, {STACK, sizeof stack, (const uint8_t *)stack, read_code}, find_code};
    code[0x10 - 5] = code[0x20 - 5] = 0xe8;

    struct st_walk walk;
    struct st_registers registers = {.pc = CODE + 0x80};
    st_register_set(&registers, target.arch->sp, STACK);
    st_register_set(&registers, target.arch->fp, fp);
    st_walk_start(&walk, &target, &registers);
    while (st_walk_next(&walk)) {
    }
    return walk;
}

static void set_record(size_t word, uint64_t caller_fp, uint64_t return_addr)
{
    stack[word] = htole64(caller_fp);
    stack[word + 1] = htole64(return_addr);
}

static void frame_pointers_are_followed_only_while_they_make_sense(void **state)
{
    (void)state;
    set_record(2, STACK + 8 * 6, CODE + 0x10);
    set_record(6, STACK + 8 * 2, CODE + 0x20); /* it leads back */
    struct st_walk walk = walk_from(STACK + 8 * 2);
    assert_int_equal(walk.frame_count, 3);
    assert_int_equal(walk.stop.reason, ST_STOP_NO_RULES);
    assert_int_equal(walk.stop.address, CODE + 0x20);

    set_record(6, 0, CODE + 0x30); /* it follows no call */
    assert_int_equal(walk_from(STACK + 8 * 2).frame_count, 2);
    assert_int_equal(walk_from(STACK + 8 * 2 + 1).frame_count, 1);
    assert_int_equal(walk_from(STACK + sizeof stack).stop.reason, ST_STOP_NOT_SAVED);
}

static void a_signal_context_that_leads_to_itself_ends_the_walk(void **state)
{
    (void)state;
    enum {
        FRAME = 4,
        SAVED_SP = FRAME + 5 + 15, /* uc_mcontext.gregs[REG_RSP] */
    };
    memcpy(code + 0x40, st_arch_x86_64.trampolines->code, st_arch_x86_64.trampolines->size);
    set_record(FRAME - 2, 0, CODE + 0x40);
    set_record(SAVED_SP, STACK + 8 * FRAME, CODE + 0x40);
    struct st_walk walk = walk_from(STACK + 8 * (FRAME - 2));
    assert_int_equal(walk.frame_count, 2);
    assert_int_equal(walk.stop.reason, ST_STOP_LOOP);
}

#define BL 0x94000000

/* Each width of address has its own bits of signature: those from 54 down to it. */
static void signatures_are_stripped_for_any_width_of_address(void **state)
{
    (void)state;
    static const struct st_unwind_target target = {
        &st_arch_aarch64, {STACK, sizeof stack, (const uint8_t *)stack, read_code}, find_code};
    static const unsigned widths[] = {39, 47, 48, 52};
    memset(code, 0, CODE_SIZE);
    code[0x10 - 1] = code[0x20 - 1] = BL >> 24;
    for (size_t i = 0; i < ST_COUNT(widths); i++) {
        uint64_t signature = (1ULL << 55) - (1ULL << widths[i]);
        set_record(2, STACK + 8 * 6, (CODE + 0x10) | signature);
        set_record(6, 0, (CODE + 0x20) | 1ULL << widths[i]);

        struct st_walk walk;
        struct st_registers registers = {.pc = CODE + 0x80};
        st_register_set(&registers, target.arch->sp, STACK);
        st_register_set(&registers, target.arch->fp, STACK + 8 * 2);
        st_walk_start(&walk, &target, &registers);
        assert_true(st_walk_next(&walk) && st_walk_next(&walk));
        assert_int_equal(walk.frame.registers.pc, CODE + 0x10);
        assert_true(st_walk_next(&walk));
        assert_int_equal(walk.frame.registers.pc, CODE + 0x20);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(expressions_give_their_values),
        cmocka_unit_test(bad_expressions_say_why),
        cmocka_unit_test(rules_of_rv32_load_four_bytes),
        cmocka_unit_test(all_forms_of_x86_call_are_known),
        cmocka_unit_test(frame_pointers_are_followed_only_while_they_make_sense),
        cmocka_unit_test(a_signal_context_that_leads_to_itself_ends_the_walk),
        cmocka_unit_test(signatures_are_stripped_for_any_width_of_address),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
