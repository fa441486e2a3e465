// usage: Vcore IMAGE ELF TRACE. It runs a raw image until the store that ends QEMU's virt machine.
#include <symtrail/trace.h>

#include <cstring>
#include <fstream>

#include "Vcore.h"

static const uint32_t RAM_SIZE = 1 << 20, EXIT_DEVICE = 0x100000;
static char ram[RAM_SIZE + 4];

static uint32_t word_at(uint32_t address)
{
    uint32_t word;
    memcpy(&word, ram + address % RAM_SIZE, sizeof word);
    return word;
}

static void tick(Vcore &top)
{
    top.clock = 0;
    top.eval();
    top.fetch_data = word_at(top.fetch_addr);
    top.eval();
    top.load_data = word_at(top.load_addr);
    top.eval();
    top.clock = 1;
    top.eval();
}

static int run(Vcore &top, symtrail_trace *trace)
{
    for (;;) {
        tick(top);
        symtrail_trace_instruction(trace, top.rvfi_pc_rdata, top.rvfi_insn);
        if (top.rvfi_trap) {
            symtrail_trace_report(trace, stdout, "the core trapped");
            return 1;
        }
        if (top.rvfi_mem_rmask) {
            symtrail_trace_memory(trace, SYMTRAIL_LOAD, top.rvfi_mem_addr,
                                  __builtin_popcount(top.rvfi_mem_rmask), top.rvfi_mem_rdata);
        }
        if (top.rvfi_mem_wmask) {
            if (top.rvfi_mem_addr == EXIT_DEVICE) {
                return top.rvfi_mem_wdata >> 16;
            }
            unsigned size = __builtin_popcount(top.rvfi_mem_wmask);
            symtrail_trace_memory(trace, SYMTRAIL_STORE, top.rvfi_mem_addr, size,
                                  top.rvfi_mem_wdata);
            memcpy(ram + top.rvfi_mem_addr % RAM_SIZE, &top.rvfi_mem_wdata, size);
        }
        symtrail_trace_register(trace, top.rvfi_rd_addr, top.rvfi_rd_wdata);
    }
}

int main(int, char **argv)
{
    std::ifstream(argv[1], std::ios::binary).read(ram, RAM_SIZE);
    const char *elves[] = {argv[2], nullptr};
    symtrail_trace_options options = {};
    options.size = sizeof options;
    options.elf_paths = elves;
    options.output_path = argv[3];

    symtrail_error error;
    symtrail_trace *trace = symtrail_trace_open(&options, &error);
    if (!trace) {
        puts(error.message);
        return 2;
    }
    Vcore top;
    int status = run(top, trace);
    return symtrail_trace_close(trace, &error) ? status : 2;
}
