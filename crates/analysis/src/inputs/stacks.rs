//! A process's stacks as a reader wants them: functions and lines, without the plumbing.

use foldhash::HashMap;
use wakeline_device::drivers::toolkits;
use wakeline_format::Error;
use wakeline_format::folder::ProcessFolder;
use wakeline_format::metadata::Metadata;
use wakeline_format::samples::{Frame, Samples, StackId, Symbol};

use super::frame_names::FrameNames;

/// The names of the functions that stand for no code.
pub const CUT: &str = "(cut)";
const KERNEL: &str = "(in the kernel)";
const GENERATED: &str = "(generated code)";
pub const AGENT: &str = "(wakeline)";

/// The agent stands in front of these, but the time in them is the program's.
const PASSED_ON: [&str; 4] = ["wait4", "exit", "pthread_create", "dlopen"];

/// No real stack has as many, even with what is inlined.
const MOST_PLACES: usize = 8192;

#[derive(Default)]
pub struct Stacks {
    pub samples: Samples,
    pub functions: Vec<Function>,
    pub places: Vec<Place>,
    /// For each frame, its places from the innermost.
    of_frames: Vec<Vec<u32>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Function {
    pub name: String,
    /// The name of its executable, library or Python file, without folders.
    pub module: Option<String>,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    Native,
    /// It has no symbol, and is named for where it starts in its module.
    Stripped,
    Python,
    /// It stands for no code, as `(cut)` does.
    Remark,
}

/// A line of a function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub function: u32,
    /// The whole path, and the line.
    pub line: Option<(String, u32)>,
    /// Whether it is in something that the user only uses: the system, a runtime or a package.
    pub is_in_library: bool,
    pub takes_lambda: bool,
}

impl Place {
    /// As `heat.cpp:41`.
    pub fn location(&self) -> Option<String> {
        self.line.as_ref().map(|(file, line)| format!("{}:{line}", last_part(file)))
    }

    pub fn is_users_line(&self) -> bool {
        self.line.is_some() && !self.is_in_library
    }
}

impl Stacks {
    /// A run that was cut off has no names yet. They are then looked up, if its files are ours to open.
    pub fn read(
        folder: &ProcessFolder,
        metadata: &Metadata,
        names: &FrameNames,
    ) -> (Self, Option<Error>) {
        let (mut samples, damage) = Samples::read(folder);
        if samples.symbols.is_empty() && folder.is_own_work(metadata) {
            names.put_on(&mut samples);
        }
        (Self::of(samples), damage)
    }

    pub(crate) fn of(samples: Samples) -> Self {
        let (mut functions, mut places) = (Numbered::default(), Numbered::default());
        let mut number = |(function, place): (Function, Place)| {
            places.number(Place { function: functions.number(function), ..place })
        };
        let of_frames = (0..samples.frames.len())
            .map(|at| describe(&samples, at).into_iter().map(&mut number).collect())
            .collect();
        Self { samples, functions: functions.all, places: places.all, of_frames }
    }

    /// When the supervisor last looked, on `CLOCK_MONOTONIC`.
    pub fn last_seen_ns(&self) -> Option<u64> {
        self.samples.setting?.origin_ns.checked_add(self.samples.usage?.sampled_at_ns)
    }

    pub fn place(&self, number: u32) -> &Place {
        &self.places[number as usize]
    }

    pub fn function(&self, place: u32) -> &Function {
        &self.functions[self.place(place).function as usize]
    }

    /// The numbers of a stack's places, the innermost first.
    ///
    /// What starts a thread is left out, and so are our wrappers. The insides of the C library, of the
    /// agent and of a GPU's driver are charged to the function by which they were entered.
    pub fn places_of(&self, stack: StackId) -> Vec<u32> {
        let frames = self.samples.frames_of(stack).filter_map(|at| self.of_frames.get(at as usize));
        let mut places: Vec<u32> = frames.flatten().copied().take(MOST_PLACES).collect();
        let is_ours = |place: &u32| self.function(*place).name == AGENT;
        let is_in_libc = |place: &u32| {
            let module = self.function(*place).module.as_deref().unwrap_or_default();
            ["libc.so", "libc-2", "libpthread"].iter().any(|it| module.starts_with(it))
        };
        let starts_thread = |(depth, place): &(usize, &u32)| {
            let Function { name, origin, .. } = self.function(**place);
            is_in_libc(place) || *depth == 0 && (*origin == Origin::Stripped || name == "_start")
        };
        let starters = places.iter().skip(1).rev().enumerate().take_while(starts_thread).count();
        places.truncate(places.len() - starters);

        let in_libc = places.iter().take_while(|it| is_in_libc(it)).count();
        let is_passed_on =
            |it: &u32| PASSED_ON.contains(&self.function(*it).name.trim_start_matches('_'));
        let inside = match places[..in_libc].last().is_some_and(is_passed_on) {
            true => in_libc,
            false => places.iter().take_while(|it| is_in_libc(it) || is_ours(it)).count(),
        };
        places.drain(..inside.saturating_sub(1));
        let mut depth = 0;
        places.retain(|place| std::mem::replace(&mut depth, 1) == 0 || !is_ours(place));

        let is_a_drivers =
            |place: &u32| self.function(*place).module.as_deref().is_some_and(is_a_gpu_runtime);
        let inside = places.iter().take_while(|it| is_a_drivers(it) || is_in_libc(it)).count();
        let is_named = |it: &u32| is_a_drivers(it) && self.function(*it).origin == Origin::Native;
        places.drain(..places[..inside].iter().rposition(is_named).unwrap_or(0));
        places
    }

    /// Whom memory is put down to: the user's line, or else the innermost function outside the runtimes.
    pub fn holding_place(&self, places: &[u32]) -> Option<u32> {
        let first = |is_wanted: &dyn Fn(&Function) -> bool| {
            places.iter().copied().find(|it| is_wanted(self.function(*it)))
        };
        let is_a_runtimes = |it: &Function| {
            it.module.as_deref().is_none_or(is_a_runtime)
                || ["std::", "Kokkos::", "__gnu_cxx::"]
                    .iter()
                    .any(|start| it.name.starts_with(start))
        };
        (self.users_place(places).filter(|it| self.place(*it).is_users_line()))
            .or_else(|| first(&|it| it.origin == Origin::Python))
            .or_else(|| first(&|it| !is_a_runtimes(it)))
            .or_else(|| first(&|it| it.origin != Origin::Remark))
    }

    /// The innermost line that the user wrote, or else the innermost that is known.
    pub fn users_place(&self, places: &[u32]) -> Option<u32> {
        let first =
            |is_wanted: fn(&Place) -> bool| places.iter().find(|it| is_wanted(self.place(**it)));
        // A library may run code from a `<string>`, but so does `python -c`.
        let is_in_a_file =
            |it: &Place| it.is_users_line() && it.line.iter().all(|it| !it.0.starts_with('<'));
        first(is_in_a_file)
            .or_else(|| first(Place::is_users_line))
            .or_else(|| first(|it| it.line.is_some()))
            .copied()
    }
}

struct Numbered<T> {
    all: Vec<T>,
    numbers: HashMap<T, u32>,
}

impl<T> Default for Numbered<T> {
    fn default() -> Self {
        Self { all: Vec::new(), numbers: HashMap::default() }
    }
}

impl<T: Clone + Eq + std::hash::Hash> Numbered<T> {
    fn number(&mut self, item: T) -> u32 {
        *self.numbers.entry(item).or_insert_with_key(|item| {
            self.all.push(item.clone());
            self.all.len() as u32 - 1
        })
    }
}

/// The innermost first. Of inlined functions, only the user's own are kept.
fn describe(samples: &Samples, frame: usize) -> Vec<(Function, Place)> {
    let nowhere = Place { function: 0, line: None, is_in_library: true, takes_lambda: false };
    let remark = |name: &str| {
        vec![(
            Function { name: name.into(), module: None, origin: Origin::Remark },
            nowhere.clone(),
        )]
    };
    let (module, start) = match samples.frames[frame] {
        Frame::Native(module, address, start) => match samples.modules.get(module as usize) {
            Some(module) => (&module.path, if start == 0 { address & !0xff } else { start }),
            None => return remark(CUT),
        },
        Frame::Python(code, line) => {
            let Some(code) = samples.codes.get(code as usize) else { return remark(CUT) };
            let (name, module) = (code.function.clone(), Some(last_part(&code.file).into()));
            let (line, is_in_library) =
                ((line > 0).then(|| (code.file.clone(), line)), is_installed(&code.file));
            return vec![(
                Function { name, module, origin: Origin::Python },
                Place { line, is_in_library, ..nowhere },
            )];
        }
        Frame::Generated => return remark(GENERATED),
        Frame::Cut => return remark(CUT),
        Frame::Kernel => return remark(KERNEL),
    };
    let file_name = last_part(module);
    match file_name {
        "libwakeline.so" => return remark(AGENT),
        "[vdso]" => return Vec::new(),
        _ => {}
    }
    let unnamed = [Symbol::default()];
    let symbols =
        samples.symbols.get(frame).filter(|it| !it.is_empty()).map_or(&unnamed[..], |it| it);
    let place = |(at, symbol): (usize, &Symbol)| {
        let linked_in = in_static_runtime(symbol).filter(|_| !is_a_gpu_runtime(file_name));
        let (file_name, is_hidden) = linked_in.unwrap_or((file_name, false));
        let is_in_library = is_installed(module) || is_a_runtime(file_name) || is_plumbing(symbol);
        let (name, origin) = match symbol.function.as_str() {
            name if !name.is_empty() && !is_hidden => (name.into(), Origin::Native),
            _ => (format!("{file_name}+{start:#x}"), Origin::Stripped),
        };
        let line = symbol.file.clone().zip(symbol.line);
        (at + 1 == symbols.len() || !is_plumbing(symbol)).then(|| {
            let function = Function { name, module: Some(file_name.into()), origin };
            (
                function,
                Place { function: 0, line, is_in_library, takes_lambda: symbol.takes_lambda },
            )
        })
    };
    symbols.iter().enumerate().filter_map(place).collect()
}

/// That of a GPU's runtime which is linked in, and whether the function's own name says nothing.
fn in_static_runtime(Symbol { function, file, .. }: &Symbol) -> Option<(&'static str, bool)> {
    toolkits().filter_map(|it| it.static_runtime).filter(|_| file.is_none()).find_map(|it| {
        let rest = function.strip_prefix(it.public).unwrap_or_default();
        let is_public = rest.starts_with(char::is_uppercase) && !rest.contains("::");
        (is_public || function.starts_with(it.hidden)).then_some((it.name, !is_public))
    })
}

fn is_installed(path: &str) -> bool {
    let starts = ["/usr/lib", "/usr/include", "/lib", "/rustc/", "<frozen"];
    let parts =
        ["-packages/", "/lib/python3", "/include/c++/", "/lib/gcc/", "/lib/clang/", "/wakeline/_"];
    starts.into_iter().chain(toolkits().map(|it| it.folder)).any(|it| path.starts_with(it))
        || parts.iter().any(|it| path.contains(it))
}

pub fn is_a_runtime(module: &str) -> bool {
    [
        "libkokkos",
        "libtrilinos_kokkos",
        "libmpi",
        "libomp",
        "libiomp",
        "libgomp",
        "libgfortran",
        "libstdc++",
        "libc.so",
    ]
    .iter()
    .any(|it| module.starts_with(it))
        || is_a_gpu_runtime(module)
}

fn is_a_gpu_runtime(module: &str) -> bool {
    toolkits().flat_map(|it| it.libraries).any(|it| module.starts_with(it))
}

fn is_plumbing(Symbol { function, file, .. }: &Symbol) -> bool {
    ["Kokkos::", "std::", "desul::"]
        .iter()
        .chain(toolkits().flat_map(|it| it.functions))
        .any(|it| function.starts_with(it))
        || is_plumbing_file(file.as_deref().unwrap_or_default())
}

pub fn is_plumbing_file(file: &str) -> bool {
    ["Kokkos_", "wakeline."]
        .iter()
        .chain(toolkits().flat_map(|it| it.files))
        .any(|it| last_part(file).starts_with(it))
        || file.contains("/desul/")
        || is_installed(file)
}

pub fn last_part(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}
