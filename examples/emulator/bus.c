/* RAM and the devices: a UART, a timer, and a switch that ends the run. */
#include <string.h>

#include "machine.h"

enum {
    FINISHER = 0x100000,
    ALARM_LOW = 0x2004000,
    ALARM_HIGH = 0x2004004,
    TIME_LOW = 0x200bff8,
    TIME_HIGH = 0x200bffc,
    UART_DATA = 0x10000000,
    UART_STATUS = 0x10000005,
};

#define UART_IDLE 0x60
#define FINISHER_PASS 0x5555 /* any other value has an exit code in its upper half */

static bool is_ram(uint32_t address, unsigned size)
{
    return address - RAM_BASE <= RAM_SIZE - size;
}

static bool load_device(const struct machine *m, uint32_t address, uint32_t *value)
{
    switch (address) {
    case UART_STATUS:
        *value = UART_IDLE;
        return true;
    case TIME_LOW:
        *value = (uint32_t)m->time;
        return true;
    case TIME_HIGH:
        *value = (uint32_t)(m->time >> 32);
        return true;
    default:
        return false;
    }
}

static bool store_device(struct machine *m, uint32_t address, uint32_t value)
{
    switch (address) {
    case UART_DATA:
        putchar((uint8_t)value);
        return true;
    case ALARM_LOW:
        m->alarm = m->alarm >> 32 << 32 | value;
        return true;
    case ALARM_HIGH:
        m->alarm = (uint64_t)value << 32 | (uint32_t)m->alarm;
        return true;
    case FINISHER:
        m->state = HALTED;
        m->exit_code = value == FINISHER_PASS ? 0 : value >> 16;
        return true;
    default:
        return false;
    }
}

bool bus_fetch(const struct machine *m, uint32_t address, uint32_t *bits)
{
    if (!is_ram(address, 4)) {
        return false;
    }
    memcpy(bits, m->ram + (address - RAM_BASE), 4); /* the host is little-endian too */
    return true;
}

bool bus_load(struct machine *m, uint32_t address, unsigned size, uint32_t *value)
{
    if (is_ram(address, size)) {
        const uint8_t *from = m->ram + (address - RAM_BASE);
        *value = 0;
        for (unsigned i = 0; i < size; i++) {
            *value |= (uint32_t)from[i] << 8 * i;
        }
        symtrail_trace_memory(m->trace, SYMTRAIL_LOAD, address, size, *value);
        return true;
    }
    if (!load_device(m, address, value)) {
        return false;
    }
    *value &= UINT32_MAX >> (32 - 8 * size);
    symtrail_trace_device(m->trace, SYMTRAIL_LOAD, address, size, *value);
    symtrail_difftest_skip_ref(m->difftest); /* the reference does not have our devices */
    return true;
}

bool bus_store(struct machine *m, uint32_t address, unsigned size, uint32_t value)
{
    value &= UINT32_MAX >> (32 - 8 * size);
    if (is_ram(address, size)) {
        uint8_t *to = m->ram + (address - RAM_BASE);
        for (unsigned i = 0; i < size; i++) {
            to[i] = (uint8_t)(value >> 8 * i);
        }
        symtrail_trace_memory(m->trace, SYMTRAIL_STORE, address, size, value);
        symtrail_difftest_store(m->difftest, address, size, value);
        return true;
    }
    if (!store_device(m, address, value)) {
        return false;
    }
    symtrail_trace_device(m->trace, SYMTRAIL_STORE, address, size, value);
    symtrail_difftest_skip_ref(m->difftest);
    return true;
}
