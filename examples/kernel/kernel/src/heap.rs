//! Memory that is handed out once and never taken back, so it is always zero at first.

use core::alloc::{GlobalAlloc, Layout};
use core::ptr::null_mut;

use crate::lock::Lock;

const START: usize = 0x8100_0000;
const END: usize = 0x8400_0000;

struct Heap(Lock<usize>);

#[global_allocator]
static HEAP: Heap = Heap(Lock::new(START));

unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.with(|next| {
            let start = next.next_multiple_of(layout.align());
            if layout.size() > END - start {
                return null_mut();
            }
            *next = start + layout.size();
            start as *mut u8
        })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        self.alloc(layout)
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}
