//! Start-up, the console, critical sections and the time driver, all in machine mode.

use core::arch::{asm, global_asm};
use core::cell::RefCell;
use core::task::Waker;

use critical_section::{CriticalSection, Mutex};
use embassy_time_driver::Driver;
use embassy_time_queue_utils::Queue;

const UART: *mut u8 = 0x1000_0000 as _;
const COMPARE: *mut u32 = 0x0200_4000 as _;
const TIME: *const u32 = 0x0200_bff8 as _;

global_asm!(
    ".section .text.start, \"ax\"
    .globl _start
    _start:
        li sp, 0x80800000
        la t0, trap
        csrw mtvec, t0
        li t0, 0x80
        csrs mie, t0
        csrsi mstatus, 8
        call boot
    .balign 4
    trap:
        addi sp, sp, -128
        .irp n, 1,5,6,7,10,11,12,13,14,15,16,17,28,29,30,31
        sw x\\n, 4*\\n(sp)
        .endr
        call {on_timer}
        .irp n, 1,5,6,7,10,11,12,13,14,15,16,17,28,29,30,31
        lw x\\n, 4*\\n(sp)
        .endr
        addi sp, sp, 128
        mret",
    on_timer = sym on_timer,
);

pub fn print(text: &str) {
    text.bytes().for_each(|byte| unsafe { UART.write_volatile(byte) });
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    print("panic\n");
    loop {
        unsafe { (0x10_0000 as *mut u32).write_volatile(0x1_3333) };
    }
}

struct NoInterrupts;
critical_section::set_impl!(NoInterrupts);

unsafe impl critical_section::Impl for NoInterrupts {
    unsafe fn acquire() -> bool {
        let status: usize;
        asm!("csrrci {}, mstatus, 8", out(reg) status);
        status & 8 != 0
    }

    unsafe fn release(was_enabled: bool) {
        if was_enabled {
            asm!("csrsi mstatus, 8");
        }
    }
}

struct Clock(Mutex<RefCell<Queue>>);
embassy_time_driver::time_driver_impl!(static CLOCK: Clock = Clock(Mutex::new(RefCell::new(Queue::new()))));

impl Clock {
    fn wake_and_rearm(&self, section: CriticalSection) {
        let next = self.0.borrow_ref_mut(section).next_expiration(self.now());
        unsafe {
            COMPARE.add(1).write_volatile(u32::MAX);
            COMPARE.write_volatile(next as u32);
            COMPARE.add(1).write_volatile((next >> 32) as u32 & 0xffff);
        }
    }
}

impl Driver for Clock {
    fn now(&self) -> u64 {
        loop {
            let [high, low, again] = [1, 0, 1].map(|half| unsafe { TIME.add(half).read_volatile() });
            if high == again {
                return u64::from(high) << 32 | u64::from(low);
            }
        }
    }

    fn schedule_wake(&self, at: u64, waker: &Waker) {
        critical_section::with(|section| {
            if self.0.borrow_ref_mut(section).schedule_wake(at, waker) {
                self.wake_and_rearm(section);
            }
        });
    }
}

extern "C" fn on_timer() {
    critical_section::with(|section| CLOCK.wake_and_rearm(section));
}
