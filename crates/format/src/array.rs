//! A live array, as the agent found it in the program.

use serde::{Deserialize, Serialize};

use crate::element::{Element, Order};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Found {
    pub label: String,
    pub space: String,
    /// The address of the first element.
    pub data: u64,
    /// For a View, rounded up to a multiple of 8.
    pub bytes: u64,
    pub layout: Layout,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    /// Registered through `wakeline.h` with a type and a shape.
    Declared { element: Element, shape: Vec<u64>, order: Order },
    /// A Kokkos View, with the mangled type of its allocation record and its length if it has one.
    View { record_type: String, length: Option<u64> },
    /// A View whose header still has its label, but no longer leads to its record.
    DamagedView,
    /// From Kokkos, with no View's header: a raw allocation, or a View whose header was wiped out.
    Headless,
    /// Named through `wakeline.h` with only a size.
    Bytes,
}
