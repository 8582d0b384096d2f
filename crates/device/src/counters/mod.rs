//! Counters: their names, what can be counted, and event sets.
//!
//! The front end ([`EventSet`]) owns the state machine. A name's prefix picks the back end, which
//! only says what exists, and opens counters that run until they are dropped.

mod error;
mod name;
mod ownership;
pub mod roofline;
mod set;

use serde::{Deserialize, Serialize};

pub use self::error::{Error, Misuse, Result};
pub use self::name::{Name, Request};
pub use self::ownership::{Claim, DeviceId};
pub use self::set::EventSet;
use crate::backend::{BACKENDS, Problem};

/// A vendor's part in counting.
pub(crate) trait Component: Sync {
    /// What stands before `:::` in its names.
    fn prefix(&self) -> &'static str;

    fn list(&self) -> Result<Vec<Description>>;

    /// Whether the counter exists, and can be counted here.
    fn check(&self, name: &Name) -> Result<()>;

    /// Whether an event set can hold these, which are all of one device.
    fn check_together(&self, names: &[Name]) -> Result<()>;

    /// The device that counting takes for itself, if it does.
    fn device(&self, name: &Name) -> Option<DeviceId>;

    /// Starts counters that passed [`Component::check_together`].
    fn open(&self, names: &[Name]) -> Result<Box<dyn Counting>>;
}

/// Counters that run until they are dropped.
pub(crate) trait Counting: Send {
    /// What each has counted since the last call, or the start.
    fn take(&mut self) -> Result<Vec<u64>>;
}

/// What `counters --json` prints.
#[derive(Default, Serialize, Deserialize)]
pub struct Listing {
    pub counters: Vec<Description>,
    pub warnings: Vec<Problem>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Description {
    pub name: String,
    pub description: String,
    /// PAPI's preset for it.
    pub preset: Option<String>,
    /// False if this machine or this user cannot count it.
    pub available: bool,
}

/// How the values of several kernels make a row's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Sum,
    Mean,
    Min,
    Max,
}

/// Starts the driver of every GPU that is present.
pub fn list() -> Listing {
    let mut listing = Listing::default();
    for backend in BACKENDS.iter().filter(|it| it.vendor() == crate::cpu::VENDOR || it.has_gpus()) {
        match backend.counters().list() {
            Ok(counters) => listing.counters.extend(counters),
            Err(why) => listing.warnings.push(why.as_problem(backend.counters().prefix())),
        }
    }
    listing
}

/// Whether the counter exists, and can be counted here. For a GPU's, starts its driver.
pub fn check(name: &Name) -> Result<()> {
    component(name)?.check(name)
}

fn component(name: &Name) -> Result<&'static dyn Component> {
    let all = || BACKENDS.iter().map(|backend| backend.counters());
    all().find(|it| it.prefix() == name.component).ok_or_else(|| {
        let others = all().map(|it| format!("{}:::{}", it.prefix(), name.event)).collect();
        Misuse::NoCounter { name: name.to_string(), others }.into()
    })
}
