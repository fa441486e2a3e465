fn main() {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../examples/kernel/kernel/link.ld");
    println!("cargo::rustc-link-arg=-T{script}");
}
