//! Taking the machine's inventory in a process of its own, where every GPU can be described, whatever
//! is hidden from us.

use std::process::ExitCode;

use anyhow::Result;
use wakeline_device::Problem;
pub use wakeline_device::inventory::has_gpus;
use wakeline_device::inventory::{self, Inventory};

use super::errand;

/// The command takes the inventory when it is started under this name.
pub const NAME: &str = "wakeline-inventory";

pub fn take() -> Inventory {
    let without_gpus = |why| {
        let message = format!(
            "The GPUs could not be described: {why}. Check that the vendor's own tool, such as `nvidia-smi`, works."
        );
        Inventory {
            warnings: vec![Problem { code: "inventory-failed".into(), message }],
            ..Inventory::default()
        }
    };
    let mut inventory = if inventory::has_gpus() {
        ask().unwrap_or_else(without_gpus)
    } else {
        Inventory::take(false)
    };
    inventory::mark_visible(&mut inventory.devices);
    inventory
}

fn ask() -> Result<Inventory> {
    let mut command = errand::command(NAME);
    inventory::visibility_variables().for_each(|variable| _ = command.env_remove(variable));
    errand::ask(&mut command)
}

pub fn serve() -> ExitCode {
    errand::answer(&Inventory::take(true))
}
