//! The largest rows' wall time on every rank.

use foldhash::HashMap;
use serde::Serialize;

use crate::report::Report;

const ROWS: usize = 40;
const COLUMNS: usize = 1024;

#[derive(Serialize)]
pub struct Column {
    /// In a large job a column stands for several, and shows the slowest.
    ranks: [u32; 2],
    /// In the order of the job's rows.
    wall_ns: Vec<u64>,
}

pub fn of(report: &Report) -> Vec<Column> {
    let Some(job) = &report.job else { return Vec::new() };
    let rows = job.rows.iter().take(ROWS).map(|row| (&*row.name, row.kind));
    let places: HashMap<_, _> = rows.zip(0..).collect();
    let ranks = report.processes.chunk_by(|a, b| a.rank == b.rank);
    let ranks: Vec<_> = ranks.filter_map(|all| Some((all[0].rank?, all))).collect();
    let columns = ranks.chunks(ranks.len().div_ceil(COLUMNS).max(1)).map(|group| {
        let mut slowest = vec![0; job.rows.len().min(ROWS)];
        for (_, processes) in group {
            let mut own = vec![0u64; slowest.len()];
            // A rank's helpers are not the rank.
            let main = processes.iter().max_by_key(|it| it.marked_ns);
            for row in main.into_iter().flat_map(|it| &it.rows) {
                if let Some(&at) = places.get(&(&*row.name, row.kind)) {
                    let at: usize = at;
                    own[at] = own[at].saturating_add(row.wall_ns);
                    slowest[at] = own[at].max(slowest[at]);
                }
            }
        }
        Column { ranks: [group[0].0, group[group.len() - 1].0], wall_ns: slowest }
    });
    columns.collect()
}
