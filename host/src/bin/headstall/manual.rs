//! `headstall manual`, which `scripts/package` calls.

use std::fs;
use std::path::Path;

use headstall::{Error, Result};

pub fn write(command: clap::Command, folder: &Path) -> Result<()> {
    let pages = folder.join("man/man1");
    let credits = folder.join("doc/headstall");
    let written = [&pages, &credits].into_iter().try_for_each(fs::create_dir_all).and_then(|()| {
        clap_mangen::generate_to(command, &pages)?;
        // The licenses of the highlighter's grammars ask for this.
        fs::write(credits.join("grammars.md"), two_face::acknowledgement::listing().to_md())
    });
    written.map_err(|cause| {
        Error::invalid_input(format!("cannot write in {}: {cause}", folder.display()))
    })
}
