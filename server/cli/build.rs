//! `include_dir!` does not tell Cargo what it read, so a new or changed file would go unnoticed.

fn main() {
    println!("cargo::rerun-if-changed=bundles");
    println!("cargo::rerun-if-changed=profiles");
}
