//! The registers and devices that the kernel uses.

use core::arch::asm;
use core::fmt::{self, Write};

use crate::lock::Lock;

pub const POWER: usize = 0x0010_0000;
pub const UART: usize = 0x1000_0000;
pub const RAM: core::ops::Range<usize> = 0x8000_0000..0x8800_0000;

const TICKS_PER_MS: usize = 10_000;
const TIMER_INTERRUPT: usize = 1 << 5;
const LINE_STATUS: usize = UART + 5;
const HAS_ROOM: u8 = 1 << 5;

struct Uart;

impl Write for Uart {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for byte in text.bytes() {
            while unsafe { (LINE_STATUS as *const u8).read_volatile() } & HAS_ROOM == 0 {}
            unsafe { (UART as *mut u8).write_volatile(byte) };
        }
        Ok(())
    }
}

pub fn print(text: fmt::Arguments) {
    static CONSOLE: Lock<Uart> = Lock::new(Uart);
    let _ = CONSOLE.with(|uart| uart.write_fmt(text));
}

#[macro_export]
macro_rules! println {
    ($($word:tt)*) => { $crate::machine::print(format_args!("{}\n", format_args!($($word)*))) };
}

pub fn fail() -> ! {
    loop {
        unsafe { (POWER as *mut u32).write_volatile(0x1_3333) };
    }
}

/// The timer interrupts user code and ends a `wfi`. It never interrupts the kernel.
pub fn start_timer(milliseconds: usize) {
    let ticks = milliseconds * TICKS_PER_MS;
    unsafe {
        #[cfg(target_pointer_width = "32")]
        asm!("rdtimeh {0}", "csrw stimecmph, {0}", out(reg) _);
        asm!("rdtime {0}", "add {0}, {0}, {1}", "csrw stimecmp, {0}", out(reg) _, in(reg) ticks);
        asm!("csrs sie, {}", in(reg) TIMER_INTERRUPT);
    }
}

pub fn nap() {
    start_timer(5);
    unsafe { asm!("wfi") };
}

/// Returns the old value.
pub fn set_satp(mut satp: usize) -> usize {
    unsafe { asm!("csrrw {0}, satp, {0}", "sfence.vma", inout(reg) satp) };
    satp
}

pub fn trap_cause() -> isize {
    let cause;
    unsafe { asm!("csrr {}, scause", out(reg) cause) };
    cause
}
