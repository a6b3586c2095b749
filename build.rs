fn main() {
    // Templates and migrations are compiled in, and cargo does not otherwise notice a changed or new file.
    println!("cargo::rerun-if-changed=templates");
    println!("cargo::rerun-if-changed=migrations");
}
