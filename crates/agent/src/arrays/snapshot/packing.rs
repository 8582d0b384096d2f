//! Choosing which arrays fit the budget, and where each goes.

use std::collections::BTreeMap;

use wakeline_device::nvidia::memory::{Context, Place};

use super::buffer::Purpose;
use crate::arrays::Selected;

/// Copies on a GPU are fastest between addresses aligned to this.
const ALIGNMENT: u64 = 256;

pub struct Room {
    pub host: u64,
    pub devices: BTreeMap<Context, u64>,
}

pub struct Packing {
    /// For each array its buffer and offset, or `None` if it is left out.
    pub spots: Vec<Option<(Purpose, u64)>>,
    pub sizes: BTreeMap<Purpose, u64>,
}

/// The smallest go first, so that as few as possible are left out.
pub fn pack(arrays: &[Selected], mut room: Room) -> Packing {
    let mut packing = Packing { spots: vec![None; arrays.len()], sizes: BTreeMap::new() };
    let mut by_size: Vec<_> = arrays.iter().enumerate().collect();
    by_size.sort_by_key(|(_, selected)| selected.array.bytes);
    for (index, selected) in by_size {
        let bytes = selected.array.bytes.next_multiple_of(ALIGNMENT);
        let take = |left: &mut u64| left.checked_sub(bytes).map(|rest| *left = rest).is_some();
        let purpose = match selected.place {
            Place::Device(context)
                if bytes > 0 && room.devices.get_mut(&context).is_some_and(take) =>
            {
                Purpose::Device(context)
            }
            _ if !take(&mut room.host) => continue,
            Place::Device(context) if bytes > 0 => Purpose::Overflow(context),
            _ => Purpose::Host,
        };
        let size = packing.sizes.entry(purpose).or_default();
        packing.spots[index] = Some((purpose, *size));
        *size += bytes;
    }
    packing
}
