//! What a program needs to build.

use std::process::Command;

/// These are how a crate looks for a system library, compiles C or runs libclang.
const BUILD_TOOLS: [&str; 6] = ["pkg-config", "system-deps", "cc", "cmake", "bindgen", "clang-sys"];

#[test]
fn the_api_and_the_tools_need_only_rust_and_a_linker() {
    let tree =
        "tree --offline --edges no-dev --prefix none -p rmpi -p rmpi-test -p rmpi-launcher -p rmpi-perf -p rmpi-plugin";
    let output = Command::new(env!("CARGO")).args(tree.split(' ')).output().unwrap();
    let listing = String::from_utf8(output.stdout).unwrap();
    let crates = Vec::from_iter(listing.lines().filter_map(|line| line.split(' ').next()));
    assert!(crates.contains(&"rmpi-topology"), "{}", String::from_utf8_lossy(&output.stderr));
    assert_eq!(crates.iter().find(|name| BUILD_TOOLS.contains(name)), None);
}
