//! The folder in which each input is written out, beside one that nothing may touch.

use std::collections::BTreeMap;
use std::fs;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rustix::fs::{CWD, FileType, Mode, inotify};

#[derive(Clone)]
pub enum Entry {
    Plain(Vec<u8>),
    /// To this name in the forbidden folder.
    Link(&'static str),
    Pipe,
}

/// By their paths within a folder.
pub type Files = BTreeMap<PathBuf, Entry>;

static ROOT: LazyLock<(PathBuf, OwnedFd)> = LazyLock::new(|| {
    use inotify::WatchFlags as On;
    let root = std::env::temp_dir().join(format!("wakeline-fuzz-{}", std::process::id()));
    fs::create_dir_all(root.join("outside")).unwrap();
    for name in ["T.npy", "index.json", "metadata.json", "events.log"] {
        fs::write(root.join("outside").join(name), "{}").unwrap();
    }
    let watch = inotify::init(inotify::CreateFlags::NONBLOCK).unwrap();
    inotify::add_watch(&watch, root.join("outside"), On::OPEN | On::CREATE | On::DELETE).unwrap();
    (root, watch)
});

/// Where `name` is, with nothing there.
pub fn vacant(name: &str) -> PathBuf {
    let path = ROOT.0.join(name);
    let _ = fs::remove_dir_all(&path);
    path
}

/// What lies below a link or a file is left out.
pub fn set(name: &str, files: &Files) -> PathBuf {
    let root = vacant(name);
    fs::create_dir(&root).unwrap();
    let is_reachable = |path: &Path| path.ancestors().skip(1).all(|it| !files.contains_key(it));
    for (path, entry) in files.iter().filter(|(path, _)| is_reachable(path)) {
        let path = root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        match entry {
            Entry::Plain(bytes) => fs::write(path, bytes),
            Entry::Link(to) => std::os::unix::fs::symlink(ROOT.0.join("outside").join(to), path),
            Entry::Pipe => {
                rustix::fs::mknodat(CWD, path, FileType::Fifo, Mode::RWXU, 0).map_err(Into::into)
            }
        }
        .unwrap();
    }
    root
}

pub fn load(root: &Path) -> Files {
    let (mut files, mut folders) = (Files::new(), vec![root.to_owned()]);
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            match fs::read(&path) {
                Ok(bytes) => {
                    _ = files.insert(path.strip_prefix(root).unwrap().into(), Entry::Plain(bytes))
                }
                Err(_) => folders.push(path),
            }
        }
    }
    files
}

pub fn assert_nothing_escaped() {
    let touched = rustix::io::read(&ROOT.1, &mut [0; 4096]).is_ok();
    assert!(!touched, "something outside the recording was opened, made or deleted");
}
