//! Drives the `addr2line` crate: `peer-gimli cold|warm|warm-raw FILE < ADDRESSES`.
//!
//! It builds a `Context` directly. The crate's `Loader` is slower: it applies the relocations
//! that `vmlinux` keeps, and inflates sections that no lookup reads.

use std::borrow::Cow;
use std::error::Error;
use std::hint::black_box;
use std::io::Write;

use addr2line::gimli::{self, EndianSlice, LittleEndian, SectionId};
use addr2line::Context;
use object::{Object, ObjectSection};
use symtrail_bench_peers::{output, read_addresses, report_warm};

type Reader = EndianSlice<'static, LittleEndian>;

fn section(file: &object::File<'static>, id: SectionId) -> Result<Reader, object::Error> {
    let unused = matches!(
        id,
        SectionId::DebugLoc | SectionId::DebugLocLists | SectionId::DebugMacro
    );
    let data = match file.section_by_name(id.name()).filter(|_| !unused) {
        Some(section) => section.uncompressed_data()?,
        None => Cow::Borrowed(&[][..]),
    };
    let bytes: &'static [u8] = match data {
        Cow::Borrowed(bytes) => bytes,
        Cow::Owned(bytes) => bytes.leak(),
    };
    Ok(EndianSlice::new(bytes, LittleEndian))
}

/// Calls `visit` with the function, file, line and column of each frame, innermost first.
fn lookup(
    context: &Context<Reader>,
    address: u64,
    demangle: bool,
    mut visit: impl FnMut(&str, &str, u32, u32),
) {
    let Ok(mut frames) = context.find_frames(address).skip_all_loads() else {
        return;
    };
    while let Ok(Some(frame)) = frames.next() {
        let name = frame.function.as_ref().and_then(|function| {
            if demangle {
                function.demangle().ok()
            } else {
                function.raw_name().ok()
            }
        });
        let place = frame.location.as_ref();
        visit(
            name.as_deref().unwrap_or("??"),
            place.and_then(|place| place.file).unwrap_or("??"),
            place.and_then(|place| place.line).unwrap_or(0),
            place.and_then(|place| place.column).unwrap_or(0),
        );
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().collect();
    let [_, mode, path] = args.as_slice() else {
        return Err("usage: peer-gimli cold|warm|warm-raw FILE < ADDRESSES".into());
    };
    let addresses = read_addresses();

    // SAFETY: nothing changes the corpus while the benchmark runs.
    let map = Box::leak(Box::new(unsafe {
        memmap2::Mmap::map(&std::fs::File::open(path)?)?
    }));
    let file = object::File::parse(&map[..])?;
    let context = Context::from_dwarf(gimli::Dwarf::load(|id| section(&file, id))?)?;

    if mode == "cold" {
        let mut out = output();
        for &address in &addresses {
            lookup(&context, address, true, |name, file, line, column| {
                writeln!(out, "{name}\n{file}:{line}:{column}").expect("write");
            });
            writeln!(out)?;
        }
        out.flush()?;
    } else {
        report_warm(addresses.len(), || {
            for &address in &addresses {
                lookup(&context, address, mode == "warm", |name, file, line, _| {
                    black_box((name, file, line));
                });
            }
        });
    }
    std::process::exit(0) // Freeing the tables would only add to the peer's time.
}
