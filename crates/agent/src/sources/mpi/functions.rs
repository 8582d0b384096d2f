//! The MPI functions that get rows: those that move data or wait.

use std::ffi::CStr;

use self::Part::{Abort, Plain, Rendezvous, Start};
use super::abi;
use super::volume::Volume::{self, *};

pub struct Function {
    pub name: &'static CStr,
    pub volume: Option<Volume>,
    pub part: Part,
}

/// What a function means for the job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Plain,
    Start,
    Abort,
    /// No rank leaves it before all have entered. The communicator is at this place.
    Rendezvous(usize),
}

macro_rules! functions {
    ($($volume:expr, $part:expr => $($name:ident)*;)*) => {
        #[allow(non_camel_case_types)]
        enum Index { $($($name,)*)* }

        pub static FUNCTIONS: [Function; [$($(Index::$name,)*)*].len()] = [$($(Function {
            name: terminated(concat!("MPI_", stringify!($name), "\0")),
            volume: $volume,
            part: $part,
        },)*)*];

        /// For the plain form, and for the one with large counts.
        pub static WRAPPERS: [[abi::Function; 2]; FUNCTIONS.len()] = [$($([
            wrapper::<{ 2 * Index::$name as usize }>,
            wrapper::<{ 2 * Index::$name as usize + 1 }>,
        ],)*)*];
    };
}

functions! {
    None, Start => Init Init_thread;
    None, Abort => Abort;
    None, Plain => Finalize;
    Some(Addressed { count: 1, peer: 3 }), Plain =>
        Send Ssend Bsend Rsend Isend Issend Ibsend Irsend Irecv Bcast Ibcast Put Get Accumulate Rput
        Rget Raccumulate;
    Some(Received { status: 6 }), Plain => Recv;
    Some(Received { status: 4 }), Plain => Mrecv;
    Some(Exchanged { status: 11 }), Plain => Sendrecv;
    Some(Exchanged { status: 8 }), Plain => Sendrecv_replace;
    Some(Counted(1)), Plain => Imrecv;
    None, Plain =>
        Isendrecv Isendrecv_replace Probe Iprobe Mprobe Improbe Start Startall Pready Pready_list
        Pready_range Parrived Buffer_detach;
    None, Plain => Wait Waitall Waitany Waitsome Test Testall Testany Testsome;
    None, Rendezvous(0) => Barrier;
    Some(Counted(2)), Rendezvous(5) => Allreduce;
    Some(Gather { varies: false, has_root: false }), Rendezvous(6) => Allgather;
    Some(AllToAll { varies: false }), Rendezvous(6) => Alltoall;
    Some(Addressed { count: 2, peer: 5 }), Plain => Reduce Ireduce;
    Some(Counted(2)), Plain =>
        Iallreduce Scan Iscan Exscan Iexscan Reduce_scatter_block Ireduce_scatter_block;
    Some(ReduceScatter), Plain => Reduce_scatter Ireduce_scatter;
    Some(Gather { varies: false, has_root: true }), Plain => Gather Igather;
    Some(Gather { varies: true, has_root: true }), Plain => Gatherv Igatherv;
    Some(Gather { varies: false, has_root: false }), Plain => Iallgather;
    Some(Gather { varies: true, has_root: false }), Plain => Allgatherv Iallgatherv;
    Some(Scatter { varies: false }), Plain => Scatter Iscatter;
    Some(Scatter { varies: true }), Plain => Scatterv Iscatterv;
    Some(AllToAll { varies: false }), Plain => Ialltoall;
    Some(AllToAll { varies: true }), Plain => Alltoallv Ialltoallv;
    None, Plain =>
        Ibarrier Alltoallw Ialltoallw Neighbor_allgather Neighbor_allgatherv Neighbor_alltoall
        Neighbor_alltoallv Neighbor_alltoallw Ineighbor_allgather Ineighbor_allgatherv
        Ineighbor_alltoall Ineighbor_alltoallv Ineighbor_alltoallw;
    Some(Bytes(1)), Plain => Win_create;
    Some(Bytes(0)), Plain => Win_allocate Win_allocate_shared;
    Some(Addressed { count: 4, peer: 6 }), Plain => Get_accumulate Rget_accumulate;
    None, Plain =>
        Fetch_and_op Compare_and_swap Win_create_dynamic Win_shared_query Win_free Win_fence
        Win_post Win_start Win_complete Win_wait Win_test Win_lock Win_unlock Win_lock_all
        Win_unlock_all Win_flush Win_flush_all Win_flush_local Win_flush_local_all Win_sync;
    None, Plain =>
        Comm_dup Comm_split Comm_split_type Comm_create Comm_create_group Comm_free Comm_spawn
        Cart_create Cart_sub Dist_graph_create Dist_graph_create_adjacent Intercomm_create
        Intercomm_merge Comm_dup_with_info Comm_idup Comm_idup_with_info Comm_create_from_group
        Intercomm_create_from_groups Graph_create Comm_spawn_multiple Comm_accept Comm_connect
        Comm_join Comm_disconnect;
    Some(Counted(2)), Plain =>
        File_read File_read_all File_read_shared File_read_ordered File_write File_write_all
        File_write_shared File_write_ordered File_iread File_iread_all File_iread_shared File_iwrite
        File_iwrite_all File_iwrite_shared File_read_all_begin File_read_ordered_begin
        File_write_all_begin File_write_ordered_begin;
    Some(Counted(3)), Plain =>
        File_read_at File_read_at_all File_write_at File_write_at_all File_iread_at
        File_iread_at_all File_iwrite_at File_iwrite_at_all File_read_at_all_begin
        File_write_at_all_begin;
    None, Plain =>
        File_open File_close File_delete File_sync File_set_view File_set_size File_set_info
        File_set_atomicity File_preallocate File_seek_shared File_read_all_end File_read_at_all_end
        File_read_ordered_end File_write_all_end File_write_at_all_end File_write_ordered_end;
}

const fn terminated(name: &str) -> &CStr {
    match CStr::from_bytes_with_nul(name.as_bytes()) {
        Ok(name) => name,
        Err(_) => c"",
    }
}

/// A function with fewer arguments gets what happens to be in the other registers and on its caller's
/// stack, and ignores it.
#[rustfmt::skip]
unsafe extern "C-unwind" fn wrapper<const INDEX: usize>(
    a: usize, b: usize, c: usize, d: usize, e: usize, f: usize, g: usize,
    h: usize, i: usize, j: usize, k: usize, l: usize, m: usize,
) -> usize {
    // SAFETY: this stands in for that function.
    unsafe { super::call(INDEX, &mut [a, b, c, d, e, f, g, h, i, j, k, l, m]) }
}
