/*
 * load_bpf NAME: loads a socket filter with two source lines, attaches it nowhere, prints its
 * address and size, and holds it until its input ends. It exits with 77 if it may not.
 */
#include <linux/bpf.h>
#include <linux/btf.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int bpf(int command, union bpf_attr *attributes)
{
    return (int)syscall(SYS_bpf, command, attributes, sizeof *attributes);
}

int main(int argc, char **argv)
{
    static struct {
        struct btf_header header;
        __u32 types[10];
        char strings[64];
    } btf = {
        {BTF_MAGIC, BTF_VERSION, 0, sizeof btf.header, 0, 40, 40, 64},
        {1, BTF_KIND_INT << 24, 4, 32, 0, BTF_KIND_FUNC_PROTO << 24, 1, 14, BTF_KIND_FUNC << 24, 2},
        "\0int\0filter.c",
    };
    strncpy(btf.strings + 14, argv[argc - 1], 32);
    static union bpf_attr types, load, ask;
    types.btf = (unsigned long)&btf;
    types.btf_size = sizeof btf;

    struct bpf_insn code[] = {{BPF_ALU64 | BPF_MOV | BPF_K, 0, 0, 0, 0}, {BPF_JMP | BPF_EXIT}};
    struct bpf_func_info function = {0, 3};
    struct bpf_line_info lines[] = {{0, 5, 0, 11 << 10 | 3}, {1, 5, 0, 12 << 10 | 5}};
    load.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
    load.insns = (unsigned long)code;
    load.insn_cnt = 2;
    load.license = (unsigned long)"GPL";
    load.prog_btf_fd = bpf(BPF_BTF_LOAD, &types);
    load.func_info = (unsigned long)&function;
    load.func_info_cnt = 1;
    load.func_info_rec_size = sizeof function;
    load.line_info = (unsigned long)lines;
    load.line_info_cnt = 2;
    load.line_info_rec_size = sizeof *lines;

    __u64 address = 0;
    __u32 size = 0;
    struct bpf_prog_info info = {.nr_jited_ksyms = 1, .jited_ksyms = (unsigned long)&address,
                                 .nr_jited_func_lens = 1, .jited_func_lens = (unsigned long)&size};
    ask.info.bpf_fd = bpf(BPF_PROG_LOAD, &load);
    ask.info.info = (unsigned long)&info;
    ask.info.info_len = sizeof info;
    if (bpf(BPF_OBJ_GET_INFO_BY_FD, &ask) != 0 || address == 0) {
        return 77;
    }
    printf("%llx %x\n", address, size);
    fflush(stdout);
    return getchar() != EOF;
}
