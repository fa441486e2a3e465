//! Page tables: Sv32, Sv39 or Sv48. The kernel sees memory at its physical addresses in all of them.

use core::alloc::Layout;

use crate::machine::{POWER, RAM, UART};

pub const PAGE: usize = 4096;

pub const READ: usize = 1 << 1;
pub const WRITE: usize = 1 << 2;
pub const EXECUTE: usize = 1 << 3;
const VALID: usize = 1;
const USER: usize = 1 << 4;
const ACCESSED_AND_DIRTY: usize = 3 << 6;

/// The number of levels, and the mode in `satp`.
const FORMAT: (usize, u64) = match (usize::BITS, cfg!(feature = "sv48")) {
    (32, _) => (2, 1 << 31),
    (_, false) => (3, 8 << 60),
    (_, true) => (4, 9 << 60),
};
const ENTRIES: usize = PAGE / size_of::<usize>();

fn new_page() -> usize {
    let page = unsafe { alloc::alloc::alloc_zeroed(Layout::from_size_align_unchecked(PAGE, PAGE)) };
    assert!(!page.is_null(), "out of memory");
    page as usize
}

/// How much an entry of this level covers.
fn span(level: usize) -> usize {
    PAGE * ENTRIES.pow(level as u32)
}

fn entry_for(physical: usize, flags: usize) -> usize {
    ((physical / PAGE) << 10) | flags | VALID
}

fn target_of(entry: usize) -> usize {
    (entry >> 10) * PAGE
}

pub struct AddressSpace {
    root: usize,
}

impl AddressSpace {
    /// One with only the kernel in it.
    pub fn new() -> Self {
        let mut space = AddressSpace { root: new_page() };
        for address in RAM.step_by(span(1)) {
            space.map(address, address, 1, READ | WRITE | EXECUTE);
        }
        for device in [POWER, UART] {
            space.map(device, device, 0, READ | WRITE);
        }
        space
    }

    pub fn satp(&self) -> usize {
        FORMAT.1 as usize | (self.root / PAGE)
    }

    fn map(&mut self, address: usize, physical: usize, leaf_level: usize, flags: usize) {
        let mut table = self.root;
        for level in (leaf_level..FORMAT.0).rev() {
            let entry = unsafe { &mut *(table as *mut usize).add(address / span(level) % ENTRIES) };
            if level == leaf_level {
                *entry = entry_for(physical, flags | ACCESSED_AND_DIRTY);
            } else if *entry == 0 {
                *entry = entry_for(new_page(), 0);
            }
            table = target_of(*entry);
        }
    }

    /// Maps a fresh page for the user, and returns its content.
    pub fn add_user_page(&mut self, address: usize, flags: usize) -> &mut [u8; PAGE] {
        let page = new_page();
        self.map(address, page, 0, flags | USER);
        unsafe { &mut *(page as *mut [u8; PAGE]) }
    }

    /// A byte that the user may use in this way.
    pub fn user_byte(&mut self, address: usize, access: usize) -> Option<&mut u8> {
        let mut entry = entry_for(self.root, 0);
        for level in (0..FORMAT.0).rev() {
            if entry & (VALID | READ) != VALID {
                return None;
            }
            entry =
                unsafe { *(target_of(entry) as *const usize).add(address / span(level) % ENTRIES) };
        }
        let wanted = VALID | USER | access;
        (entry & wanted == wanted)
            .then(|| unsafe { &mut *((target_of(entry) + address % PAGE) as *mut u8) })
    }
}
