//! Prints lines of a case's name, a colon, and its median seconds.

use std::hint::black_box;
use std::time::Instant;

use wakeline_device::memory::Place;
use wakeline_device::scan::{Piece, Scalar, Scanner, Want, of_bytes};

use crate::gpu::Gpu;

const WANTS: [(Want, &str); 2] = [(Want::NonFinite, "NaN scan"), (Want::Fingerprint, "hash")];

fn seconds<T>(work: impl FnOnce() -> T) -> f64 {
    let start = Instant::now();
    black_box(work());
    start.elapsed().as_secs_f64()
}

fn report(name: &str, times: impl Iterator<Item = f64>) {
    let mut times: Vec<_> = times.collect();
    times.sort_by(f64::total_cmp);
    println!("{name}: {}", times[times.len() / 2]);
}

/// Finite and normal as floats of any width.
fn data(bytes: usize) -> Vec<u8> {
    let pattern =
        (0..1u32 << 20).map(|it| (it.wrapping_mul(0x9e37_79b9) >> 24) as u8 & 0xbf | 0x20);
    pattern.collect::<Vec<_>>().repeat(bytes >> 20)
}

pub fn device() {
    const BYTES: u64 = 4 << 30;
    let (mut gpu, bytes) = (Gpu::open(), data(256 << 20));
    let address = gpu.allocate(BYTES as usize);
    (0..BYTES).step_by(bytes.len()).for_each(|offset| gpu.write(address + offset, &bytes));
    let place = Place::of(address);
    let small: Vec<_> = (0..200)
        .map(|_| gpu.holding(&bytes[..8192 + 128]))
        .flat_map(|at| [(at + 128, 1008), (at + 8192, 16)])
        .map(|(address, count)| Piece { address, count, scalar: Scalar::F64 })
        .collect();
    let mut time = |name: String, pieces: &[Piece], want, rounds| {
        report(&name, (0..rounds).map(|_| seconds(|| gpu.scan(place, pieces, want))));
    };
    time("first".into(), &small, Want::NonFinite, 1);
    for (want, what) in WANTS {
        for scalar in [Scalar::F64, Scalar::F32, Scalar::F16, Scalar::I32] {
            if scalar.is_float() || want == Want::Fingerprint {
                let piece = Piece { address, count: BYTES / scalar.size(), scalar };
                time(format!("large {what}, {scalar:?}"), &[piece], want, 21);
            }
        }
        time(format!("small {what}"), &small, want, 2001);
    }
}

/// 1 GiB on one thread and on all, each in turn with a plain read by as many threads.
pub fn host() {
    let (bytes, mut scanner) = (data(1 << 30), Scanner::default());
    let all = std::thread::available_parallelism().map_or(1, usize::from);
    for (threads, how) in [(1, "1 thread".into()), (all, format!("{all} threads"))] {
        for (want, what) in WANTS {
            for scalar in [Scalar::F64, Scalar::F32] {
                let count = bytes.len() as u64 / scalar.size();
                let piece = [Piece { address: bytes.as_ptr() as u64, count, scalar }];
                let mut scan = || match threads {
                    1 => of_bytes(&bytes, scalar, want),
                    // SAFETY: the piece is `bytes`.
                    _ => unsafe { scanner.scan(Place::Host, &piece, want) }.expect("it works")[0],
                };
                let times =
                    [(); 9].map(|()| [seconds(&mut scan), seconds(|| read(&bytes, threads))]);
                report(&format!("{what}, {scalar:?}, {how}"), times.iter().map(|it| it[0]));
                report(&format!("read {what}, {scalar:?}, {how}"), times.iter().map(|it| it[1]));
            }
        }
    }
}

/// The C library's search for a byte that is not there, which uses the CPU's widest loads.
fn read(bytes: &[u8], threads: usize) {
    std::thread::scope(|scope| {
        for share in bytes.chunks(bytes.len().div_ceil(threads)) {
            // SAFETY: it reads the slice.
            let find = || unsafe { libc::memchr(share.as_ptr().cast(), 0, share.len()) };
            scope.spawn(move || assert!(find().is_null()));
        }
    });
}
