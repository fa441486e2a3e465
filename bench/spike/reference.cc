// Spike behind NEMU's DiffTest ABI, for RV32IM. It does the least that the ABI needs.
#include <riscv/mmu.h>
#include <riscv/processor.h>
#include <riscv/simif.h>

#include <cstring>
#include <iostream>

namespace
{

const reg_t BASE = 0x80000000, SIZE = 128 << 20;
const int REGISTERS = 32;

struct flat_machine : simif_t {
    cfg_t config;
    std::map<size_t, processor_t *> harts;
    char *ram = static_cast<char *>(calloc(1, SIZE));

    char *addr_to_mem(reg_t address) override
    {
        return address - BASE < SIZE ? ram + (address - BASE) : nullptr;
    }
    bool mmio_load(reg_t, size_t, uint8_t *) override
    {
        return false;
    }
    bool mmio_store(reg_t, size_t, const uint8_t *) override
    {
        return false;
    }
    void proc_reset(unsigned) override
    {
    }
    const cfg_t &get_cfg() const override
    {
        return config;
    }
    const std::map<size_t, processor_t *> &get_harts() const override
    {
        return harts;
    }
    const char *get_symbol(uint64_t) override
    {
        return nullptr;
    }
};

flat_machine machine;
processor_t *hart;

} // namespace

extern "C" void difftest_init(int)
{
    hart =
        new processor_t("rv32im", "msu", &machine.config, &machine, 0, false, nullptr, std::cout);
}

extern "C" void difftest_memcpy(uint32_t address, void *bytes, size_t size, bool)
{
    memcpy(machine.addr_to_mem(address), bytes, size);
    hart->get_mmu()->flush_icache();
}

extern "C" void difftest_regcpy(uint32_t *__restrict block, bool to_ref)
{
    state_t *state = hart->get_state();
    if (to_ref) {
        for (int i = 0; i < REGISTERS; i++) {
            state->XPR.write(i, int32_t(block[i]));
        }
        state->pc = int32_t(block[REGISTERS]);
        return;
    }
#pragma GCC unroll 8
    for (int i = 0; i < REGISTERS; i++) {
        block[i] = state->XPR[i];
    }
    block[REGISTERS] = state->pc;
}

extern "C" void difftest_exec(uint64_t count)
{
    hart->step(count);
}
