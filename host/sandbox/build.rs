//! Hashes the bundled plugins, so that no run has to.

use std::path::PathBuf;
use std::{env, fs, io};

use sha2::{Digest, Sha256};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=bundled");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it"));
    for file in fs::read_dir("bundled")? {
        let file = file?;
        let digest = hex::encode(Sha256::digest(fs::read(file.path())?));
        fs::write(out.join(file.file_name()).with_extension("digest"), format!("sha256:{digest}"))?;
    }
    Ok(())
}
