//! Choosing, from the stack at a row's begin, the line that the user thinks of as the row's.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use wakeline_format::samples::StackId;

use crate::inputs::stacks::{Function, Origin, Place, Stacks, is_a_runtime};
use crate::report::{CallSite, GpuFault, Kind, Process, Row};
use crate::text::names::function_name;

pub fn put_on(process: &mut Process, stacks: &Stacks, callers: &[(u32, StackId)]) {
    let mut lines = HashMap::<StackId, Vec<u32>>::default();
    for (_, stack) in callers {
        lines.entry(*stack).or_insert_with(|| candidates(stacks, *stack));
    }
    let is_labelled =
        |row: &Row| matches!(row.kind, Kind::Region | Kind::For | Kind::Reduce | Kind::Scan);
    let labelled = callers.iter().filter(|(row, _)| is_labelled(&process.rows[*row as usize]));
    let wrappers = wrappers(labelled.map(|(row, stack)| (*row, &lines[stack][..])));
    let site = |row: &Row, stack: &StackId| {
        let is_passed_over = |place: &u32| {
            let (it, function) = (stacks.place(*place), stacks.function(*place));
            it.takes_lambda && is_in_header(it)
                || is_labelled(row) && function.origin != Origin::Python && wrappers.contains(place)
                // The compiler makes a function on the host, with the kernel's name, to launch it.
                || row.kind == Kind::Kernel && function.name == function_name(&row.name)
        };
        let lines = lines.get(stack)?;
        let place = *lines.iter().find(|it| !is_passed_over(it)).or(lines.first())?;
        Some(CallSite {
            function: stacks.function(place).name.clone(),
            location: stacks.place(place).location(),
        })
    };
    for (row, stack) in callers {
        let row = &mut process.rows[*row as usize];
        if let Some(site) = site(row, stack).filter(|it| !row.sites.contains(it)) {
            row.location = row.location.take().or_else(|| site.location.clone());
            // Nearly every row has just one.
            row.sites.reserve_exact(1);
            row.sites.push(site);
        }
    }
    if let Some(blocked) = &mut process.blocked {
        let call = Row { kind: Kind::Mpi, ..Row::default() };
        let line = |stack: Option<u32>| site(&call, &StackId(stack?))?.location;
        blocked.location = line(blocked.stack);
        blocked.pending.iter_mut().for_each(|it| it.location = line(it.stack));
    }
    let line_of = |name: &str, context: Option<u32>, stack: Option<u32>| {
        let is_it = |row: &&Row| row.name == name && context.is_none_or(|it| it == row.context);
        let row = process.rows.iter().find(is_it)?;
        stack.and_then(|stack| site(row, &StackId(stack))?.location).or(row.location.clone())
    };
    if let Some(found) = &mut process.first_nonfinite {
        let own = line_of(&found.kernel, Some(found.context), found.stack.take());
        found.location = found.location.take().or(own);
    }
    if let Some(found) = &mut process.first_overrun {
        let stack = found.stack.take();
        found.location =
            found.kernel.as_ref().and_then(|it| line_of(it, Some(found.context), stack));
    }
    if let Some(GpuFault { kernels, core: Some(core), .. }) = &mut process.gpu_fault {
        let lines =
            core.stacks.drain(..).filter_map(|it| line_of(kernels.first()?, None, Some(it)));
        core.launched_from = Vec::from_iter(BTreeSet::from_iter(lines));
    }
}

/// The user's own lines, the innermost first. With none, a Python package's, or else the functions
/// outside the runtimes.
fn candidates(stacks: &Stacks, stack: StackId) -> Vec<u32> {
    let places = stacks.places_of(stack);
    let tests: [&dyn Fn(u32) -> bool; 3] = [
        &|place| stacks.place(place).is_users_line(),
        &|place| stacks.function(place).origin == Origin::Python,
        &|place| {
            let Function { name, module, origin } = stacks.function(place);
            let is_a_runtimes =
                ["Kokkos::", "desul::", "wakeline_"].iter().any(|it| name.starts_with(it))
                    || module.as_deref().is_some_and(is_a_runtime);
            *origin == Origin::Native && !is_a_runtimes
        },
    ];
    let passing =
        tests.into_iter().map(|test| Vec::from_iter(places.iter().copied().filter(|it| test(*it))));
    passing.into_iter().find(|found| !found.is_empty()).unwrap_or_default()
}

/// Lines that only hand on their caller's label: they begin several rows, and which one depends on
/// the caller.
fn wrappers<'a>(stacks: impl Iterator<Item = (u32, &'a [u32])>) -> HashSet<u32> {
    const DEEPEST: usize = 3;
    let (mut stacks, mut found) = (Vec::from_iter(stacks), HashSet::default());
    for _ in 0..DEEPEST {
        let mut rows_by_caller = HashMap::<u32, HashMap<u32, HashSet<u32>>>::default();
        for (row, lines) in &stacks {
            if let [line, caller, ..] = lines {
                rows_by_caller.entry(*line).or_default().entry(*caller).or_default().insert(*row);
            }
        }
        let depends_on_caller = |callers: &HashMap<u32, HashSet<u32>>| {
            callers.values().any(|rows| Some(rows) != callers.values().next())
        };
        found.extend(rows_by_caller.iter().filter(|it| depends_on_caller(it.1)).map(|it| *it.0));
        stacks
            .retain_mut(|(_, lines)| lines.split_off_first().is_some_and(|it| found.contains(it)));
    }
    found
}

fn is_in_header(place: &Place) -> bool {
    let ending = place.line.as_ref().and_then(|(file, _)| file.rsplit_once('.'));
    ending.is_some_and(|(_, it)| {
        matches!(it, "h" | "H" | "hh" | "hpp" | "hxx" | "cuh" | "inl" | "ipp" | "tpp")
    })
}
