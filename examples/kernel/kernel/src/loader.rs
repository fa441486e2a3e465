//! Makes processes from ELF files, which QEMU has put in memory one after the other.

use crate::machine::RAM;
use crate::paging::{AddressSpace, EXECUTE, PAGE, READ, WRITE};
use crate::process::Process;

const FIRST_IMAGE: usize = 0x8400_0000;
const IMAGE_SIZE: usize = 0x0080_0000;
const STACK: core::ops::Range<usize> = 0x7fff_c000..0x8000_0000;

/// Each position-independent program gets an address of its own, as with ASLR.
const FIRST_BIAS: usize = 0x4000_0000;
const BIAS_STEP: usize = 0x0010_3000;

const WORD: usize = size_of::<usize>();
const ET_DYN: u8 = 3;
const SHT_RELA: u8 = 4;
const PT_LOAD: u8 = 1;
const PF_X: u8 = 1;
const PF_W: u8 = 2;

pub fn images() -> impl Iterator<Item = &'static [u8]> {
    (FIRST_IMAGE..RAM.end)
        .step_by(IMAGE_SIZE)
        .map(|start| unsafe { core::slice::from_raw_parts(start as *const u8, IMAGE_SIZE) })
        .take_while(|image| image.starts_with(b"\x7fELF"))
}

fn word(bytes: &[u8], index: usize) -> usize {
    usize::from_le_bytes(bytes[index * WORD..][..WORD].try_into().unwrap())
}

/// A segment must begin on a page of its own.
fn load_segment(space: &mut AddressSpace, image: &[u8], header: &[u8], bias: usize) {
    let [offset, address, file_size, size] = [1, 2, 4, 5].map(|index| word(header, index));
    let flags = header[if WORD == 8 { 4 } else { 24 }];
    let execute = if flags & PF_X != 0 { EXECUTE } else { 0 };
    let write = if flags & PF_W != 0 { WRITE } else { 0 };

    let mut contents = image[offset..][..file_size].chunks(PAGE);
    for start in (address + bias..address + bias + size).step_by(PAGE) {
        let content = contents.next().unwrap_or_default();
        space.add_user_page(start, READ | write | execute)[..content.len()]
            .copy_from_slice(content);
    }
}

/// It knows only the relocations that add the bias to a word, and only RV64's sections.
fn relocate(space: &mut AddressSpace, image: &[u8], bias: usize) {
    let sections = image[word(image, 5)..].chunks(64).take(image[60].into());
    for section in sections.filter(|section| section[4..8] == [SHT_RELA, 0, 0, 0]) {
        for entry in image[word(section, 3)..][..word(section, 4)].chunks(3 * WORD) {
            let value = word(entry, 2) + bias;
            for (address, byte) in (word(entry, 0) + bias..).zip(value.to_le_bytes()) {
                *space.user_byte(address, READ).unwrap() = byte;
            }
        }
    }
}

pub fn load(image: &[u8]) -> Process {
    let (entry, headers) = (word(&image[24..], 0), word(&image[24..], 1));
    let (header_size, header_count) = (image[30 + 3 * WORD], image[32 + 3 * WORD]);

    let number = (image.as_ptr() as usize - FIRST_IMAGE) / IMAGE_SIZE;
    let bias = match image[16] {
        ET_DYN => FIRST_BIAS + number * BIAS_STEP,
        _ => 0,
    };

    let mut space = AddressSpace::new();
    for header in image[headers..]
        .chunks(header_size.into())
        .take(header_count.into())
    {
        if header[..4] == [PT_LOAD, 0, 0, 0] {
            load_segment(&mut space, image, header, bias);
        }
    }
    for page in STACK.step_by(PAGE) {
        space.add_user_page(page, READ | WRITE);
    }
    if bias != 0 {
        relocate(&mut space, image, bias);
    }
    Process::new(space, entry + bias, STACK.end)
}
