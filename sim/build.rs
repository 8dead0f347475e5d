//! Sets `cfg(native)` on the one target where simulations run.

fn main() {
    let setting = |name: &str| std::env::var(format!("CARGO_CFG_TARGET_{name}")).unwrap_or_default();
    let target = ["ARCH", "OS", "ENV", "POINTER_WIDTH"].map(setting);
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(native, madsim)");
    // Entry points fall through to the real libc by dynamic lookup, so it cannot be linked statically.
    if target == ["x86_64", "linux", "gnu", "64"] && !setting("FEATURE").contains("crt-static") {
        println!("cargo::rustc-cfg=native");
    }
}
