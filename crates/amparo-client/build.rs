//! Lists the files of `presets/`, so that adding a preset takes no code.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=presets");
    let folder = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("cargo sets it")).join("presets");
    let mut files = fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "toml"));
    files.sort();
    let entries: String = files
        .iter()
        .map(|file| format!("({:?}, include_str!({file:?})),", file.file_stem().unwrap_or_default()))
        .collect();
    fs::write(PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it")).join("presets.rs"), format!("&[{entries}]"))
}
