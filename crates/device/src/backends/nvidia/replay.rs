//! A GPU on which a process runs a kernel of another's, with memory at addresses of its choice.

use std::ops::Range;

use super::abi::{self, AccessDesc, AllocationProp, Location};
use super::driver::{Driver, Following};
use super::kernel::{self, Function, Module, Settings, calls};
use super::memory::{Context, Error, NO_DEVICE, Primary, Result, call, check, device_count};
use super::stream::{Event, Stream};
use crate::model::inventory::Device;

/// The driver grants a wish for an address that is a multiple of this.
pub const RESERVATION_ALIGNMENT: u64 = 32 << 20;

const DEVICE: Location = Location { kind: abi::MEM_LOCATION_TYPE_DEVICE, id: 0 };
const PROPERTIES: AllocationProp = AllocationProp {
    kind: abi::MEM_ALLOCATION_TYPE_PINNED,
    requested_handle_types: 0,
    location: DEVICE,
    win32_handle_meta_data: 0,
    alloc_flags: 0,
};

/// The first that the process can see. It is current on the thread that opened it, for good.
pub struct Gpu {
    pub description: Device,
    /// Memory is mapped in multiples of this.
    pub granule: u64,
    context: Context,
    following: Following,
    events: [Event; 2],
}

/// Memory at reserved addresses.
pub struct Mapping(Range<u64>);

/// Memory from `cuMemAlloc`, whose exact size NVIDIA's tools know.
pub struct Allocation(pub u64);

impl Gpu {
    /// Reserves `addresses` for as long as the process lives, and leaves those that it could not have.
    /// The driver never grants what was mapped as it started, even if that has been unmapped since.
    pub fn open(addresses: &mut Vec<Range<u64>>) -> Result<Self> {
        device_count()?;
        calls()?;
        // A context takes addresses of its own.
        addresses.retain(|it| !reserve(it));
        let following = Driver::get().ok_or(NO_DEVICE)?.following();
        let following = following.map_err(|_| Error(abi::ERROR_NOT_SUPPORTED))?;
        let primary = Primary::open(DEVICE.id)?;
        let (context, mut granule) = (primary.context, 0);
        primary.make_current_for_good()?;
        // SAFETY: the call only reads the struct, and writes the number.
        unsafe {
            call!(cuMemGetAllocationGranularity(
                &mut granule,
                &PROPERTIES,
                abi::MEM_ALLOC_GRANULARITY_MINIMUM
            ))
        }?;
        let events = [following.create_event(context)?, following.create_event(context)?];
        let description = super::attributes::describe(0).unwrap_or_default();
        Ok(Self { description, granule, context, following, events })
    }

    pub fn free_bytes(&self) -> Result<u64> {
        self.context.free_bytes()
    }

    /// Of whole granules that have been reserved. They are set to zero.
    pub fn map(&self, range: Range<u64>) -> Result<Mapping> {
        let (mut handle, start, bytes) = (0, range.start, range.end - range.start);
        let access = AccessDesc { location: DEVICE, flags: abi::MEM_ACCESS_FLAGS_PROT_READWRITE };
        // SAFETY: the driver refuses a range that is not reserved, or is mapped already.
        unsafe {
            call!(cuMemCreate(&mut handle, bytes, &PROPERTIES, 0))?;
            let mapped = call!(cuMemMap(start, bytes, 0, handle, 0)).map(|()| Mapping(range));
            let _ = call!(cuMemRelease(handle));
            let mapping = mapped?;
            call!(cuMemSetAccess(start, bytes, &access, 1))?;
            self.context.clear(start, bytes).map(|()| mapping)
        }
    }

    pub fn allocate(&self, bytes: u64) -> Result<Allocation> {
        let mut address = 0;
        // SAFETY: the call only writes the address.
        unsafe { call!(cuMemAlloc_v2(&mut address, bytes as usize)) }.map(|()| Allocation(address))
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> Result<()> {
        // SAFETY: the driver checks the destination, and only reads the slice.
        check(unsafe { (calls()?.cuMemcpyHtoD_v2)(address, bytes.as_ptr(), bytes.len()) })
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> Result<()> {
        self.context.read(address, into)
    }

    pub fn raise_limits(&self, limits: &[(i32, u64)]) {
        kernel::raise_limits(limits);
    }

    /// # Safety
    /// The image is whole: the driver reads as much as its headers announce.
    pub unsafe fn load(&self, image: &[u8]) -> Result<Module> {
        // PTX needs the 0. The driver may read any of it later, so it is never freed.
        let (mut module, image) = (0, [image, &[0]].concat().leak());
        // SAFETY: the caller's promise.
        unsafe { call!(cuModuleLoadData(&mut module, image.as_ptr())) }.map(|()| Module(module))
    }

    /// Launches, waits, and gives the nanoseconds between two events around the launch.
    ///
    /// # Safety
    /// As for [`Function::launch`].
    pub unsafe fn run(
        &self,
        function: Function,
        settings: &Settings,
        parameters: &[Vec<u8>],
    ) -> Result<u64> {
        self.context.synchronize()?;
        // SAFETY: the caller's promise, and the events' context is never released.
        unsafe {
            self.following.record(self.events[0], Stream::LEGACY)?;
            function.launch(settings, parameters)?;
            self.following.record(self.events[1], Stream::LEGACY)?;
            self.context.synchronize()?;
            self.following.ns_between(self.events).map(|ns| ns as u64)
        }
    }
}

/// Says whether these very addresses could be had.
fn reserve(range: &Range<u64>) -> bool {
    let (mut start, bytes) = (0, range.end - range.start);
    // SAFETY: the driver takes only addresses that are free, and others than ours are given back.
    unsafe {
        if call!(cuMemAddressReserve(&mut start, bytes, 0, range.start, 0)).is_ok()
            && start != range.start
        {
            let _ = call!(cuMemAddressFree(start, bytes));
        }
    }
    start == range.start
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: it was mapped here, and no kernel is running.
        let _ = unsafe { call!(cuMemUnmap(self.0.start, self.0.end - self.0.start)) };
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: it was allocated here.
        let _ = unsafe { call!(cuMemFree_v2(self.0)) };
    }
}
