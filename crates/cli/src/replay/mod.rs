//! Running captured launches on a GPU. It is all done in this process, so that a debugger, a
//! sanitizer or a profiler around the command sees them.

mod addresses;
mod memory;
mod rebuilt;

use std::collections::BTreeSet;
use std::ops::Range;

use anyhow::{Context, Result, anyhow, bail, ensure};
use wakeline_analysis::arrays::captures::Reader;
use wakeline_analysis::replay::{Replayed, Trial, Verdict};
use wakeline_analysis::text::units::bytes;
use wakeline_device::replay::{Function, Gpu, Module, Settings, Symbols};
use wakeline_format::Error;
use wakeline_format::capture::{CODE_FILE, Capture, Outcome, Region};
use wakeline_format::cpp::demangle;
use wakeline_format::folder::CaptureFolder;

use self::memory::Memory;
pub use self::rebuilt::Rebuilt;
use self::rebuilt::namesake;

pub struct Options {
    pub runs: u64,
    pub relocates: bool,
    pub rebuilt: Option<Rebuilt>,
}

struct Runner<'a> {
    gpu: Gpu,
    options: &'a Options,
    /// The addresses that could not be had.
    taken: Vec<Range<u64>>,
    has_faulted: bool,
}

/// Each launch comes with its number. Gives the GPU's name too.
pub fn run(
    all: &[(usize, (CaptureFolder, Capture))],
    options: &Options,
) -> Result<(Option<String>, Vec<Replayed>)> {
    let mut launches = Vec::from_iter(all.iter().map(|(number, it)| describe(*number, &it.1)));
    if launches.iter().all(|it| it.refusal.is_some()) {
        return Ok((None, launches));
    }
    let mut taken = addresses::wanted(all.iter().map(|it| &it.1.1).filter(|_| !options.relocates));
    let gpu = Gpu::open(&mut taken).map_err(|why| {
        anyhow!("a replay needs an NVIDIA GPU, and a driver for CUDA 12.4 or later: {why}")
    })?;
    let mut runner = Runner { taken, gpu, options, has_faulted: false };
    for (launch, (_, (folder, capture))) in
        launches.iter_mut().zip(all).filter(|it| it.0.refusal.is_none())
    {
        match runner.replay((folder, capture), launch) {
            Err(why) if why.is::<Error>() => return Err(why),
            outcome => launch.refusal = outcome.err().map(|why| why.to_string()),
        }
    }
    Ok((runner.gpu.description.name, launches))
}

fn describe(number: usize, capture: &Capture) -> Replayed {
    let mut writes =
        Vec::from_iter(capture.pieces().filter(|it| it.after.is_some()).map(|it| it.label.clone()));
    writes.dedup();
    Replayed {
        number,
        launch: capture.launch.clone(),
        bytes: capture.regions.iter().map(|it| it.bytes).sum(),
        writes,
        recorded: capture.outcome.clone(),
        gaps: capture.gaps.clone(),
        refusal: capture.refusal.clone(),
        original: None,
        changed: None,
    }
}

/// One version of a kernel, loaded.
struct Code<'a> {
    module: Module,
    function: Function,
    symbols: &'a Symbols,
    /// The captured variables that are as the build made them. A changed build keeps its own.
    untouched: BTreeSet<&'a str>,
    is_changed: bool,
}

impl Code<'_> {
    fn variable(&self, captured: &str) -> Option<Range<u64>> {
        self.module.variable(namesake(captured, self.symbols.variables.keys())?)
    }
}

fn variables(capture: &Capture) -> impl Iterator<Item = (&str, &Region)> {
    capture.regions.iter().filter_map(|it| Some((it.variable.as_deref()?, it)))
}

impl Runner<'_> {
    fn replay(
        &mut self,
        stored @ (folder, capture): (&CaptureFolder, &Capture),
        launch: &mut Replayed,
    ) -> Result<()> {
        let (image, symbol) = (Reader::read_all(folder, &capture.code)?, &capture.launch.symbol);
        let damaged = || Error::Damaged {
            path: folder.path().join(CODE_FILE),
            why: "it is no GPU's code".into(),
        };
        let symbols = Symbols::of(&image).ok_or_else(damaged)?;
        let changed =
            self.options.rebuilt.as_ref().map(|it| it.find(symbol, &symbols)).transpose()?;
        ensure!(
            !self.has_faulted,
            "an earlier fault has left the GPU of no use to this process. Choose this launch with --number"
        );
        self.check_addresses(capture)?;
        self.gpu.raise_limits(&capture.launch.limits);
        let original = self.load(capture, (&image, &symbols, symbol));
        let Some(changed) = changed else {
            launch.original = Some(self.try_out(stored, &original?)?);
            return Ok(());
        };

        let untouched = original.iter().flat_map(|it| self.untouched(capture, it)).collect();
        let changed = Code { untouched, is_changed: true, ..self.load(capture, changed)? };
        for (name, region) in variables(capture).filter(|it| !changed.untouched.contains(it.0)) {
            let shown = demangle(name).unwrap_or(name.into());
            match changed.variable(name).map(|it| it.end - it.start) {
                None => launch.gaps.push(format!("the changed code has no variable {shown}")),
                Some(now) => ensure!(
                    now == region.bytes,
                    "the variable {shown} has {now} bytes, and the captured one {}. Capture again with this build",
                    region.bytes
                ),
            }
        }
        // A fault would leave the GPU of no use to the changed kernel.
        if let Some(original) = original.ok().filter(|_| capture.outcome == Outcome::Finished) {
            launch.original = Some(self.try_out(stored, &original)?);
        }
        ensure!(
            !self.has_faulted,
            "the captured kernel's fault has left the GPU of no use to the changed one"
        );
        launch.changed = Some(self.try_out(stored, &changed)?);
        Ok(())
    }

    fn load<'a>(
        &self,
        capture: &Capture,
        (image, symbols, symbol): (&[u8], &'a Symbols, &str),
    ) -> Result<Code<'a>> {
        // SAFETY: its symbols have been read, so it is as long as its headers say.
        let loaded = unsafe { self.gpu.load(image) }.and_then(|it| Ok((it, it.function(symbol)?)));
        let (module, function) = loaded.map_err(|why| match why.is_unfit_code() {
            true => anyhow!("{}", self.unfit(capture, symbols, why)),
            false => anyhow!("the driver could not load its code: {why}"),
        })?;
        function.set_attributes(&capture.launch.kernel_attributes);
        Ok(Code { module, function, symbols, untouched: BTreeSet::new(), is_changed: false })
    }

    /// Of the original code, which has not run yet.
    fn untouched<'a>(&self, capture: &'a Capture, code: &Code) -> Vec<&'a str> {
        let is_untouched = |(name, region): &(&str, &Region)| {
            let Some(place) = code.variable(name).filter(|it| it.end - it.start == region.bytes)
            else {
                return false;
            };
            region.pieces.iter().all(|piece| {
                let mut fresh = vec![0; piece.before.bytes as usize];
                let is_read = self
                    .gpu
                    .read(place.start + (piece.address - region.address), &mut fresh)
                    .is_ok();
                is_read && piece.after.is_none() && crc32fast::hash(&fresh) == piece.before.crc32
            })
        };
        variables(capture).filter(is_untouched).map(|it| it.0).collect()
    }

    fn try_out(
        &mut self,
        stored @ (folder, capture): (&CaptureFolder, &Capture),
        code: &Code,
    ) -> Result<Trial> {
        let (gpu, launch) = (&self.gpu, &capture.launch);
        let mut parameters = capture
            .parameters
            .iter()
            .map(|it| Reader::read_all(folder, it))
            .collect::<Result<Vec<_>, _>>()?;
        // A sanitizer would report the failed call that finds the end of the list.
        let most = parameters.len() + usize::from(code.is_changed);
        let new = code
            .function
            .parameter_sizes(most)
            .context("that takes a driver for CUDA 12.4 or later")?;
        let old = Vec::from_iter(parameters.iter().map(Vec::len));
        ensure!(
            old == new,
            "the kernel's parameters have {new:?} bytes, and the captured ones {old:?}. Capture again with this build"
        );
        let memory = Memory::make(
            gpu,
            stored,
            self.options.relocates,
            |it| code.variable(it),
            &code.untouched,
        );
        let memory = memory.map_err(|why| match why.is_out_of_memory() {
            true => {
                let (needed, free) = (capture.regions.iter().map(|it| it.bytes).sum(), gpu.free_bytes().unwrap_or(0));
                anyhow!("it needs {} of the GPU's memory, and {} are free. Use a larger GPU, or an idle one", bytes(needed), bytes(free))
            }
            false => anyhow!("the driver gave no memory for it: {why}"),
        })?;
        parameters.iter_mut().for_each(|it| memory.moves.apply(it, 0));

        let attributes = launch.launch_attributes.clone();
        let settings = Settings {
            grid: launch.grid,
            block: launch.block,
            shared_bytes: launch.shared_bytes,
            attributes,
        };
        let (mut times_ns, mut results, mut differences, mut error) =
            (Vec::new(), BTreeSet::new(), Vec::new(), None);
        while error.is_none() && (times_ns.len() as u64) < self.options.runs {
            memory.fill()?;
            // SAFETY: the parameters have the sizes that the driver has told.
            match unsafe { gpu.run(code.function, &settings, &parameters) } {
                Ok(ns) => {
                    let (hash, found) = memory.compare()?;
                    times_ns.push(ns);
                    results.insert(hash);
                    differences = if differences.is_empty() { found } else { differences };
                }
                Err(why)
                    if why.is_fault()
                        || capture.outcome == (Outcome::Failed { error: why.to_string() }) =>
                {
                    (self.has_faulted, error) = (why.is_fault(), Some(why.to_string()));
                }
                Err(why) => bail!(
                    "this GPU refused the launch: {why}. It was captured on {}",
                    launch.gpu.as_deref().unwrap_or("another")
                ),
            }
        }
        let verdict =
            Verdict::of(&capture.outcome, error.as_deref(), results.len(), !differences.is_empty());
        Ok(Trial { verdict, error, times_ns, distinct_results: results.len(), differences })
    }

    fn check_addresses(&self, capture: &Capture) -> Result<()> {
        let mut allocations = capture.regions.iter().filter(|it| it.variable.is_none());
        match allocations.find(|it| self.taken.iter().any(|range| range.contains(&it.address))) {
            Some(it) => bail!(
                "its memory was at {:#x}, and this process cannot have that address. Run the command again, or add --relocate",
                it.address
            ),
            None => Ok(()),
        }
    }

    fn unfit(
        &self,
        capture: &Capture,
        symbols: &Symbols,
        why: wakeline_device::replay::Error,
    ) -> String {
        let archs = Vec::from_iter(symbols.archs.iter().cloned()).join(" and ");
        let built_for = Some(archs).filter(|it| !it.is_empty()).or(capture.launch.arch.clone());
        let [built_for, this] =
            [built_for, self.gpu.description.arch.clone()].map(|it| it.unwrap_or("unknown".into()));
        format!(
            "its code is for {built_for}, and this GPU is {this} ({why}). Choose another with CUDA_VISIBLE_DEVICES, or give --with a build for this one"
        )
    }
}
