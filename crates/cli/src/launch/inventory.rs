//! Taking the machine's inventory in a process of its own.
//!
//! There every GPU can be described, whatever is hidden from us, and a driver that hangs or crashes
//! cannot take the run with it.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use wakeline_device::Problem;
pub use wakeline_device::inventory::has_gpus;
use wakeline_device::inventory::{self, Inventory};
use wakeline_device::nvidia::CUDA_INJECTION;

/// The command takes the inventory when it is started under this name.
pub const NAME: &str = "wakeline-inventory";
/// Eight GPUs whose driver is not kept loaded take about ten seconds.
const PATIENCE: Duration = Duration::from_secs(30);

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
    let mut command = Command::new("/proc/self/exe");
    command.arg0(NAME).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    for variable in inventory::visibility_variables().chain([CUDA_INJECTION, "LD_PRELOAD"]) {
        command.env_remove(variable);
    }
    let mut child = command.spawn()?;
    let (mut answer, (sender, receiver)) =
        (child.stdout.take().ok_or(anyhow!("no pipe"))?, mpsc::channel());
    let reader = std::thread::Builder::new().spawn(move || {
        let mut text = Vec::new();
        let _ = sender.send(answer.read_to_end(&mut text).map(|_| text));
    })?;
    let Ok(text) = receiver.recv_timeout(PATIENCE) else {
        // One that is stuck in the driver cannot be waited for.
        let _ = child.kill();
        return Err(anyhow!("their driver gave no answer in {} s", PATIENCE.as_secs()));
    };
    let _ = (reader.join(), child.wait());
    serde_json::from_slice(&text?).map_err(|_| anyhow!("their driver crashed"))
}

pub fn serve() -> ExitCode {
    crate::output::print_json(&Inventory::take(true))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
