//! The console's files are embedded by a macro, which cannot tell Cargo to watch them.

fn main() {
    println!("cargo::rerun-if-changed=console");
}
