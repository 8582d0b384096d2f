//! A fuzzer's bytes as choices. Most give plausible values and the rest hostile ones, and when the
//! bytes run out every choice is the first.

#[derive(Clone)]
pub struct Dice<'a>(pub &'a [u8]);

#[rustfmt::skip]
const TEXTS: &[&str] = &[
    "a", "b", "", "T", "Host", "Cuda", "CUDA driver", "(check)", "(snapshot)", "MPI_Abort", "kokkos",
    "cupti", "rocm", "Kokkos::View::initialization [a]", "free device memory", "stream synchronize",
    "host to device (pageable)", "cpu:::task-clock", "cuda:::dram__bytes.sum", "*", "?*a",
    "_ZN4heat6detail7stencilIdLi3EEEvPT_", "N4heat4StepE/N4heat7TagEdgeE", "Z4mainEUliE0_",
    "void heat::apply<heat::step()::{lambda(int)#1}, double>(int, char*)",
    "void heat::apply<heat::step()::{lambda(int)#2}, float>(int, char*)",
    "../../../outside/T.npy", "../../../outside", "..", "/", "\x1b]0;title\x07", "\n", "\u{9b}2J",
    "漢字漢字漢字漢字漢字漢字漢字漢字漢字漢字漢字漢字漢字漢字漢字漢字漢字漢字漢字漢字漢字漢字漢字漢字漢字漢字", "❤\u{fe0f}\u{200d}لا\u{301}",
    "float128", "bfloat16", "complex64", "uint8", "F", "snapshot", "section", "mpi", "for", "span",
    "running", "signal", "gpu", "MPI_Init", "MPI_Win_fence", "MPI_File_write", "MPI_Bcast", "exit",
    "/libc.so.6", "/libgomp.so.1", "/libpython3.so", "/libwakeline.so", "/libcuda.so.1", "/libopenblas.so",
    "Kokkos::parallel_for", "main::lambda", "<module>", "/a/site-packages/b/c.py", "/a1/out.007.h5",
    "N6Kokkos4Impl22SharedAllocationRecordINS_9HostSpaceENS0_16ViewValueFunctorINS_6SerialEdLb1EEEEE",
];

impl<'a> Dice<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn bytes(&mut self, most: usize) -> &'a [u8] {
        self.0.split_off(..most.min(self.0.len())).unwrap_or_default()
    }

    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub fn below(&mut self, limit: usize) -> usize {
        let high = if limit > 256 { usize::from(self.byte()) << 8 } else { 0 };
        (high | usize::from(self.byte())) % limit.max(1)
    }

    pub fn one_in(&mut self, chances: usize) -> bool {
        self.below(chances) == chances - 1
    }

    pub fn pick<'b, T>(&mut self, among: &'b [T]) -> &'b T {
        &among[self.below(among.len())]
    }

    /// Small, so that ids meet; or next to a power of two; or anything.
    pub fn number(&mut self) -> u64 {
        match self.byte() {
            small @ 0..128 => u64::from(small % 8),
            power @ 128..192 => 1 << (power - 128),
            power @ 192..255 => u64::MAX >> (power - 192),
            255 => u64::from_le_bytes([(); 8].map(|()| self.byte())),
        }
    }

    pub fn numbers<const N: usize>(&mut self) -> [u64; N] {
        [(); N].map(|()| self.number())
    }

    pub fn real(&mut self) -> f64 {
        const ODD: [f64; 8] = [0.0, 0.5, -1.0, 1e-320, 1e308, -1e308, f64::INFINITY, f64::NAN];
        if self.one_in(2) { *self.pick(&ODD) } else { self.number() as f64 }
    }

    pub fn text(&mut self) -> Vec<u8> {
        match usize::from(self.byte()) {
            known @ 0..208 => TEXTS[known % TEXTS.len()].into(),
            figure @ 208..216 => {
                let names = wakeline_device::counters::roofline::ALL;
                names[figure % names.len()].into()
            }
            216..224 => TEXTS[self.below(TEXTS.len())].repeat(self.below(40)).into(),
            length => self.bytes((length - 223) * 2).into(),
        }
    }

    pub fn string(&mut self) -> String {
        String::from_utf8_lossy(&self.text()).into()
    }
}
