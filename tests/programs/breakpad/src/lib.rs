//! For LD_PRELOAD: Google's Breakpad writes a minidump of a crash into the working folder. The
//! program then dies as it would have, so there is also a core of the same crash.

use std::ffi::c_void;

extern "C" fn dumped(_path: *const u8, _length: usize, _context: *mut c_void) {}

extern "C" fn attach() {
    let folder = ".";
    unsafe {
        breakpad_sys::attach_exception_handler(
            folder.as_ptr(),
            folder.len(),
            dumped,
            std::ptr::null_mut(),
            breakpad_sys::INSTALL_BOTH_HANDLERS,
        );
    }
}

#[used]
#[link_section = ".init_array"]
static AT_LOAD: extern "C" fn() = attach;
