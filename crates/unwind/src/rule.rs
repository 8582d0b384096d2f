//! How to get from a frame's registers to its caller's, at one address.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameOffset, EndianSlice, EvaluationResult, Expression,
    Location, NativeEndian, Register, RegisterRule, UnwindContext, UnwindExpression, UnwindSection,
    Value,
};

use crate::memory::Memory;

const IS_X86: bool = cfg!(target_arch = "x86_64");
/// DWARF's numbers.
const STACK: Register = Register(if IS_X86 { 7 } else { 31 });
const FRAME: Register = Register(if IS_X86 { 6 } else { 29 });
const RETURN: Register = Register(if IS_X86 { 16 } else { 30 });
/// AArch64 signs return addresses in the bits above these.
const ADDRESS_BITS: u64 = if IS_X86 { u64::MAX } else { (1 << 48) - 1 };

/// The registers that unwinding follows. Of a blocked thread, the kernel gives only the first two.
#[derive(Clone, Copy)]
pub struct State {
    pub instruction: u64,
    pub stack: u64,
    pub frame: Option<u64>,
    pub link: Option<u64>,
}

pub struct Rule {
    /// Where the function starts, as its module counts.
    pub function: u64,
    /// Whether the caller was interrupted, so that its address is no return address.
    pub is_signal: bool,
    /// The caller's stack pointer.
    base: Formula,
    frame: Option<Formula>,
    return_address: Option<Formula>,
}

enum Formula {
    FromRegister(Register, i64),
    FromBase(i64),
    Expression(Box<[u8]>),
}

pub enum Step {
    /// The caller's registers, and where the return address lies.
    Caller(State, Option<u64>),
    Outermost,
    /// The return address is 0, as at the start of a coroutine.
    Nowhere,
}

impl Rule {
    /// `entries` holds a common entry and then, at `offset`, a function's. It stands at `position`.
    pub fn read(entries: &[u8], offset: usize, position: u64, address: u64) -> Option<Self> {
        let mut section = EhFrame::new(entries, NativeEndian);
        if !IS_X86 {
            section.set_vendor(gimli::Vendor::AArch64);
        }
        let bases = BaseAddresses::default().set_eh_frame(position);
        let entry = section
            .fde_from_offset(&bases, EhFrameOffset(offset), EhFrame::cie_from_offset)
            .ok()?;
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;
        let expression = |it: &UnwindExpression<usize>| {
            Some(Formula::Expression(it.get(&section).ok()?.0.slice().into()))
        };
        let place = |register| match row.register(register) {
            RegisterRule::Offset(offset) => Some(Formula::FromBase(offset)),
            RegisterRule::Expression(it) => expression(&it),
            _ => None,
        };
        // As in `vfork`, which keeps its return address in a register that we do not follow.
        if matches!(row.register(RETURN), RegisterRule::Register(_)) {
            return None;
        }
        Some(Self {
            function: entry.initial_address(),
            is_signal: entry.is_signal_trampoline(),
            base: match row.cfa() {
                CfaRule::RegisterAndOffset { register, offset } => {
                    Formula::FromRegister(*register, *offset)
                }
                CfaRule::Expression(it) => expression(it)?,
            },
            frame: place(FRAME),
            return_address: place(RETURN),
        })
    }

    /// `None` if it needs a register or memory that cannot be had.
    #[inline]
    pub fn apply(&self, state: &State, memory: &mut impl Memory) -> Option<Step> {
        if self.return_address.is_none() && (IS_X86 || state.link.is_none()) {
            return Some(Step::Outermost);
        }
        let base = self.base.value(state, None, memory)?;
        let (instruction, slot) = match &self.return_address {
            Some(place) => {
                let slot = place.value(state, Some(base), memory)?;
                (memory.word(slot)?, Some(slot))
            }
            None => (state.link?, None),
        };
        // After its `pop`, the tables still say that the register is saved, below the stack pointer.
        let saved = self.frame.as_ref().map(|place| place.value(state, Some(base), memory));
        let frame = match saved {
            Some(Some(at)) if at >= state.stack => memory.word(at),
            Some(None) => None,
            _ => state.frame,
        };
        Some(match instruction & ADDRESS_BITS {
            0 => Step::Nowhere,
            instruction => {
                Step::Caller(State { instruction, stack: base, frame, link: None }, slot)
            }
        })
    }
}

impl State {
    fn get(&self, register: Register) -> Option<u64> {
        match register {
            STACK => Some(self.stack),
            FRAME => self.frame,
            RETURN if IS_X86 => Some(self.instruction),
            _ => None,
        }
    }
}

impl Formula {
    #[inline]
    fn value(&self, state: &State, base: Option<u64>, memory: &mut impl Memory) -> Option<u64> {
        match self {
            Self::FromRegister(register, offset) => {
                state.get(*register)?.checked_add_signed(*offset)
            }
            Self::FromBase(offset) => base?.checked_add_signed(*offset),
            Self::Expression(code) => evaluate(code, state, base, memory),
        }
    }
}

/// Signal frames have expressions, and so have frames that GCC realigns for vector registers.
fn evaluate(
    code: &[u8],
    state: &State,
    base: Option<u64>,
    memory: &mut impl Memory,
) -> Option<u64> {
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
    let mut evaluation = Expression(EndianSlice::new(code, NativeEndian)).evaluation(encoding);
    evaluation.set_max_iterations(100);
    base.into_iter().for_each(|base| evaluation.set_initial_value(base));
    let mut progress = evaluation.evaluate();
    loop {
        progress = match progress.ok()? {
            EvaluationResult::Complete => match evaluation.as_result().first()?.location {
                Location::Address { address } => return Some(address),
                _ => return None,
            },
            EvaluationResult::RequiresRegister { register, .. } => {
                evaluation.resume_with_register(Value::Generic(state.get(register)?))
            }
            EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                evaluation.resume_with_memory(Value::Generic(memory.word(address)?))
            }
            _ => return None,
        };
    }
}
