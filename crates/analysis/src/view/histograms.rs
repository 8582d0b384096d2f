//! How the durations of a row's calls are spread.

use serde::Serialize;

/// Bin `n` holds the durations from 2^(n/4) nanoseconds on.
#[derive(Clone, Default, Serialize)]
pub struct Histogram {
    first: usize,
    counts: Vec<u64>,
}

impl Histogram {
    pub fn add(&mut self, ns: u64) {
        let bin = ((ns.max(1) as f32).log2() * 4.0) as usize;
        if self.counts.is_empty() {
            self.first = bin;
        } else if bin < self.first {
            self.counts.splice(0..0, std::iter::repeat_n(0, self.first - bin));
            self.first = bin;
        }
        self.counts.resize(self.counts.len().max(bin - self.first + 1), 0);
        self.counts[bin - self.first] += 1;
    }
}
