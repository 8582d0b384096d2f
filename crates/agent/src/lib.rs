//! `libwakeline.so`, the part of Wakeline that lives inside the recorded program.
//!
//! It translates each runtime's callbacks into records and appends them, nothing more. It must never
//! harm the program: it keeps `errno`, stays out of the program's `malloc`, catches its own panics,
//! and when it cannot record it counts the loss and lets the program go on.

mod arrays;
mod contexts;
mod counting;
mod description;
mod devices;
mod flusher;
mod heap;
mod lifecycle;
mod linking;
mod process;
mod sites;
mod sources;
mod supervisor;
mod thread;
