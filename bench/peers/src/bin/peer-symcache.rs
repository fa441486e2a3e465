//! Drives Sentry's `symbolic` crates: `peer-symcache make FILE CACHE`, and then
//! `peer-symcache cold|warm|warm-raw CACHE BASE < ADDRESSES`. A cache counts from the load address,
//! which `make` prints.

use std::borrow::Cow;
use std::error::Error;
use std::fs::File;
use std::hint::black_box;
use std::io::{BufWriter, Write};

use symbolic_common::ByteView;
use symbolic_debuginfo::Object;
use symbolic_demangle::{Demangle, DemangleOptions};
use symbolic_symcache::{SourceLocation, SymCache, SymCacheConverter};
use symtrail_bench_peers::{output, read_addresses, report_warm};

fn make(path: &str, cache: &str) -> Result<(), Box<dyn Error>> {
    let bytes = ByteView::open(path)?;
    let object = Object::parse(&bytes)?;
    let mut converter = SymCacheConverter::new();
    converter.process_object(&object)?;
    let mut out = BufWriter::new(File::create(cache)?);
    converter.serialize(&mut out)?;
    out.flush()?;
    println!("{}", object.load_address());
    std::process::exit(0)
}

fn name_of<'a>(frame: &SourceLocation<'a, '_>, demangle: bool) -> Cow<'a, str> {
    let function = frame.function();
    let options = DemangleOptions::complete();
    let demangled = demangle.then(|| function.name_for_demangling().demangle(options));
    demangled
        .flatten()
        .map_or(function.name().into(), Cow::Owned)
}

fn main() -> Result<(), Box<dyn Error>> {
    let args: Vec<String> = std::env::args().collect();
    let [_, mode, path, last] = args.as_slice() else {
        return Err("usage: peer-symcache make FILE CACHE | MODE CACHE LOAD-ADDRESS".into());
    };
    if mode == "make" {
        return make(path, last);
    }
    let addresses = read_addresses();
    let base: u64 = last.parse()?;
    let bytes = ByteView::open(path)?;
    let cache = SymCache::parse(&bytes)?;

    if mode == "cold" {
        let mut out = output();
        for &address in &addresses {
            for frame in cache.lookup(address.wrapping_sub(base)) {
                let file = frame.file().map(|file| file.full_path());
                let (name, line) = (name_of(&frame, true), frame.line());
                writeln!(out, "{name}\n{}:{line}:0", file.as_deref().unwrap_or("??"))?;
            }
            writeln!(out)?;
        }
        out.flush()?;
    } else {
        report_warm(addresses.len(), || {
            for &address in &addresses {
                for frame in cache.lookup(address.wrapping_sub(base)) {
                    black_box((name_of(&frame, mode == "warm"), frame.file(), frame.line()));
                }
            }
        });
    }
    std::process::exit(0)
}
