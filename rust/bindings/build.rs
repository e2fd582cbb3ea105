//! Passes the optimisation level to the crate, so that an unoptimised build can warn when it is imported.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-env=RAPIDREC_OPT_LEVEL={}", std::env::var("OPT_LEVEL").unwrap_or_default());
}
