fn main() {
    let is_pie = std::env::var_os("CARGO_FEATURE_PIE").is_some();
    let script = if is_pie { "pie.ld" } else { "link.ld" };
    if is_pie {
        for flag in ["-pie", "--no-dynamic-linker", "-znorelro", "-znotext"] {
            println!("cargo::rustc-link-arg={flag}");
        }
    }
    println!("cargo::rerun-if-changed={script}");
    println!(
        "cargo::rustc-link-arg=-T{}/{script}",
        env!("CARGO_MANIFEST_DIR")
    );
}
