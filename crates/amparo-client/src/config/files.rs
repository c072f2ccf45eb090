//! The files that a configuration was read from.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const MAX_FILE: u64 = 16 << 20;

type Stamp = Option<(SystemTime, u64)>;

/// Every file that a load read or tried to read, as it was then.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Files(RefCell<BTreeMap<PathBuf, Stamp>>);

fn stamp(path: &Path) -> Stamp {
    let metadata = path.metadata().ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

impl Files {
    /// Reads a text file and notes it.
    pub fn read(&self, path: &Path) -> io::Result<String> {
        self.0.borrow_mut().insert(path.into(), stamp(path));
        let mut text = String::new();
        if File::open(path)?.take(MAX_FILE + 1).read_to_string(&mut text)? as u64 > MAX_FILE {
            return Err(io::Error::other("it is larger than the limit of 16MiB"));
        }
        Ok(text.trim_start_matches('\u{feff}').into())
    }

    /// The same files as they are now. If it differs from `self`, one of them has changed.
    pub fn look_again(&self) -> Files {
        Files(RefCell::new(self.0.borrow().keys().map(|path| (path.clone(), stamp(path))).collect()))
    }
}
