//! Why a library cannot be loaded privately.

use std::io;
use std::path::PathBuf;

use crate::elf::Flaw;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0} cannot be read: {1}")]
    Unreadable(PathBuf, io::Error),
    #[error("{0} {1}")]
    Flawed(PathBuf, Flaw),
    #[error("no library of that name was found. Give its path, with a slash in it")]
    NotFound,
    #[error(
        "{0} needs {1}, which was not found. Install it, or add its folder to LD_LIBRARY_PATH, \
         which the context's env may set"
    )]
    Missing(PathBuf, PathBuf),
    #[error("{0} is shared by the whole process, so it has no private copy. Use ctypes.CDLL")]
    Shared(PathBuf),
    #[error(
        "no copy can be made in memory: {0}. Each private library keeps one file open, so check \
         `ulimit -n`, `ulimit -f` and the free memory"
    )]
    NoCopy(io::Error),
    #[error("the system refused the page of code that gives the context its own getenv: {0}")]
    NoCode(io::Error),
    #[error(
        "the process has run out of static TLS ({0}). Start Python with \
         GLIBC_TUNABLES=glibc.rtld.optional_static_tls=65536 or more, or share that library with \
         ctx.share(name)"
    )]
    StaticTls(String),
    #[error("{0}")]
    Loader(String),
    #[error(
        "isolation did not hold: the copy of {library} uses `{symbol}` of {provider}. Load that \
         library only inside contexts, or accept it with ctx.share(name)"
    )]
    Leak { library: PathBuf, symbol: String, provider: PathBuf },
}
