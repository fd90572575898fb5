//! Decides which files a path given to `-f` stands for. The reader and the watcher share it, so
//! they agree.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

pub(crate) fn is_standard_input(path: &Path) -> bool {
    path.as_os_str() == "-"
}

pub(crate) fn is_folder(path: &Path) -> bool {
    !is_standard_input(path) && path.is_dir()
}

/// The manifests directly in `folder`, sorted by name.
pub(crate) fn manifests(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        // A dangling link counts as a deleted file. Any other error is reported when the file is
        // read.
        let is_file = || match fs::metadata(&path) {
            Ok(metadata) => metadata.is_file(),
            Err(error) => error.kind() != io::ErrorKind::NotFound,
        };
        if has_manifest_name(&path) && is_file() {
            paths.push(path);
        }
    }
    paths.sort();
    Ok(paths)
}

/// Whether the name is a manifest's. This leaves out editors' swap, lock and backup files.
fn has_manifest_name(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    !name.starts_with(['.', '#', '~'])
        && [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending))
}
