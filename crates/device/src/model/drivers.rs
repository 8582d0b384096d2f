//! How a GPU's driver loads tools, and lends one process's memory to another.

/// An environment variable that names a library, which a vendor's software then loads.
#[derive(Clone, Copy, Debug)]
pub struct ToolVariable {
    pub name: &'static str,
    pub kind: ToolKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolKind {
    /// One tool, which receives the ranges that the program marks through this API.
    Annotations { api: &'static str },
    /// One tool, which the driver loads as it starts, to trace the GPU's work.
    Tracer,
    /// A list of such tools. It may only be set if the vendor's tracing library loads.
    TracerList,
}

/// What a reader of recordings must know of a vendor's software, whether or not it is installed.
#[derive(Debug)]
pub struct Toolkit {
    /// The source that traces its GPUs, as a recording names it and as people do.
    pub tracer: &'static str,
    pub tracer_title: &'static str,
    /// Roughly what that adds to each launch, where it has been measured.
    pub tracing_ns: Option<u64>,
    /// The source that `--gpu light` uses in its place.
    pub listener: Option<&'static str>,
    /// Where it is installed.
    pub folder: &'static str,
    /// How the names begin of its libraries, and of the functions and files that its compiler adds to a program.
    pub libraries: &'static [&'static str],
    pub functions: &'static [&'static str],
    pub files: &'static [&'static str],
    /// Its runtime, as a library that is linked into a program.
    pub static_runtime: Option<StaticRuntime>,
    /// The setting that makes each launch wait for its kernel.
    pub blocking_launches: &'static str,
    /// The debugger that opens the core dump of `--gpu-core`, and its command for that.
    pub core_opener: Option<[&'static str; 2]>,
    /// The tool that finds a stray access in a replay. `None` where launches cannot be captured.
    pub memory_checker: Option<&'static str>,
}

/// It has no file of its own, and is known by its functions' names.
#[derive(Clone, Copy, Debug)]
pub struct StaticRuntime {
    pub name: &'static str,
    /// How they begin for those that a program calls, where a capital follows, and for its insides.
    pub public: &'static str,
    pub hidden: &'static str,
}

impl Toolkit {
    /// The sources that record its GPUs' work.
    pub fn sources(&self) -> impl Iterator<Item = &'static str> {
        [self.tracer].into_iter().chain(self.listener)
    }
}

/// Another process's buffer on a GPU. It stays readable after that process has died.
pub trait ImportedBuffer {
    /// Fails with the driver's message.
    fn read(&self, offset: u64, into: &mut [u8]) -> Result<(), String>;
}

/// A buffer, or the driver's message.
pub type Import = Result<Box<dyn ImportedBuffer>, String>;
