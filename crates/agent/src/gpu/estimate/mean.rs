//! The running mean of a class's lengths, and its error.

/// An operation's length, and how far that may be off.
#[derive(Clone, Copy)]
pub struct Length {
    pub ns: f64,
    pub error_ns: f64,
}

/// About so many readings make the mean, which therefore follows a program that changes.
const READINGS: f64 = 16.0;
/// Taken for the standard deviation, as a share of the length, until there is a second reading.
const UNKNOWN_SPREAD: f64 = 0.25;

#[derive(Default)]
pub struct Mean {
    /// With the error of one reading.
    length: Option<Length>,
    variance: f64,
    weight: f64,
    readings: f64,
    /// The launches since the last reading, for which the next one stands.
    passed_over: f64,
    /// What did not fit into the timeline, and goes to later operations that have room.
    owed_ns: f64,
}

impl Mean {
    pub fn ns(&self) -> Option<f64> {
        self.length.map(|it| it.ns)
    }

    pub fn spread_ns(&self) -> f64 {
        self.variance.sqrt()
    }

    /// Of the class's next operation. `None` while the class has had no reading.
    pub fn next(&mut self, reading: Option<Length>) -> Option<Length> {
        self.passed_over += 1.0;
        let is_good = |it: &Length| {
            self.length.is_none_or(|mean| it.error_ns <= (2.0 * mean.error_ns).max(it.ns / 20.0))
        };
        if let Some(reading) = reading.filter(is_good) {
            self.add(reading);
            return Some(reading);
        }
        let Length { ns, error_ns } = self.length?;
        let spread = if self.readings > 1.0 { self.variance.sqrt() } else { UNKNOWN_SPREAD * ns };
        Some(Length { ns, error_ns: error_ns + 2.0 * spread / self.readings.sqrt() })
    }

    /// The length to log. Cutting the long guesses and never lengthening the short ones would bias the sum.
    pub fn fit(&mut self, wanted_ns: f64, room_ns: f64) -> f64 {
        let ns = (wanted_ns + self.owed_ns).min(room_ns);
        self.owed_ns = (self.owed_ns + wanted_ns - ns).min(READINGS * wanted_ns);
        ns
    }

    fn add(&mut self, reading: Length) {
        // A much better reading does away with the rough ones before it, and makes up for the last.
        let is_better = |it: &Length| it.error_ns > (2.0 * reading.error_ns).max(it.ns / 20.0);
        if let Some(rough) = self.length.take_if(|it| is_better(it)) {
            self.owed_ns += (reading.ns - rough.ns).max(0.0).min(rough.error_ns);
            (self.weight, self.readings) = (0.0, 0.0);
        }
        let stands_for = std::mem::take(&mut self.passed_over);
        self.weight = self.weight * (1.0 - 1.0 / READINGS) + stands_for;
        self.readings = (self.readings + 1.0).min(READINGS);
        let (share, mean) = (stands_for / self.weight, self.length.get_or_insert(reading));
        let step = reading.ns - mean.ns;
        mean.ns += share * step;
        mean.error_ns += share * (reading.error_ns - mean.error_ns);
        self.variance = (1.0 - share) * (self.variance + share * step * step);
    }
}
