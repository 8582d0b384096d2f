//! Walking a native stack from its innermost frame.
//!
//! Some frames cannot be left by the tables: hand-written and generated code has none, and a blocked
//! thread's frame pointer is not to be had. The stack is then searched for a return address from
//! which the rest of the walk reaches the thread's first function.

use wakeline_format::crash::Registers;

use crate::address_space::AddressSpace;
use crate::memory::Memory;
use crate::rule::{State, Step};

const MOST_FRAMES: usize = 1024;
/// OpenBLAS's kernels keep up to 36 KiB on the stack.
const SEARCHED_BYTES: u64 = 48 << 10;
/// They align it to this or more.
const KERNEL_ALIGNMENT: u64 = 1 << 10;
const MOST_TRIALS: u32 = 16;

#[derive(Clone, Copy, Debug)]
pub struct NativeFrame {
    /// Of the instruction that is running, or within the call that is.
    pub address: u64,
    /// Where its function starts, as its module counts, or 0.
    pub function: u64,
    /// Its stack pointer, above which it keeps its variables.
    pub stack: u64,
    /// Where its callee has the address to return to.
    pub slot: Option<u64>,
}

#[derive(Default)]
pub struct NativeStack {
    /// The innermost first.
    pub frames: Vec<NativeFrame>,
    /// Whether they reach the thread's first function.
    pub is_whole: bool,
    /// Whether they led to code that the address space does not list.
    pub has_strayed: bool,
}

/// A frame pointer or a link register of 0 is not known.
pub fn unwind(space: &AddressSpace, at: Registers, memory: &mut impl Memory) -> NativeStack {
    let known = |register| Some(register).filter(|it| *it != 0);
    let (frame, link) = (known(at.frame), known(at.link));
    let state = State { instruction: at.instruction, stack: at.stack, frame, link };
    let mut walk =
        Walk { space, memory, stack: NativeStack::default(), trials: MOST_TRIALS, base: at.base };
    walk.stack.is_whole = walk.from(state, false, None);
    walk.stack
}

struct Walk<'a, M> {
    space: &'a AddressSpace,
    memory: &'a mut M,
    stack: NativeStack,
    trials: u32,
    /// Of the innermost frame.
    base: u64,
}

impl<M: Memory> Walk<'_, M> {
    /// Adds this frame and its callers, and says whether they reach the end.
    fn from(&mut self, mut state: State, mut is_return: bool, mut slot: Option<u64>) -> bool {
        while self.stack.frames.len() < MOST_FRAMES {
            let address = state.instruction.wrapping_sub(is_return.into());
            let place = self.space.locate(address);
            if place.is_none() && self.space.mapping_at(address).is_none() {
                self.stack.has_strayed = true;
                // The first frame may be a call through a bad pointer.
                if !self.stack.frames.is_empty() {
                    return false;
                }
            }
            let rule = place.and_then(|(module, at)| module.rule(at));
            let function = rule.as_ref().map_or(0, |rule| rule.function);
            self.stack.frames.push(NativeFrame { address, function, stack: state.stack, slot });
            match rule.and_then(|rule| Some((rule.apply(&state, self.memory)?, rule.is_signal))) {
                Some((Step::Outermost, _)) => return true,
                // After a search it proves nothing, since stale frames often lead to a zero.
                Some((Step::Nowhere, _)) => return self.trials == MOST_TRIALS,
                Some((Step::Caller(caller, at), is_signal)) => {
                    (state, is_return, slot) = (caller, !is_signal, at)
                }
                // The loader's entry point has no table. Its lazy binding has one that we cannot follow.
                None if is_return
                    && function == 0
                    && place.is_some_and(|it| it.0.name().starts_with("ld-")) =>
                {
                    return true;
                }
                None => {
                    let start =
                        place.filter(|_| function != 0).map(|(_, at)| address - at + function);
                    return self.search(&state, start);
                }
            }
        }
        false
    }

    /// `function` is where the frame's own starts, if the tables know it.
    fn search(&mut self, state: &State, function: Option<u64>) -> bool {
        let is_near = |frame: &u64| frame.wrapping_sub(state.stack) < 1 << 24;
        let by_frame_pointer = state.frame.filter(is_near).map(|frame| frame.wrapping_add(8));
        if !cfg!(target_arch = "x86_64") {
            let in_link = state.link.map(|instruction| State { instruction, link: None, ..*state });
            return by_frame_pointer.is_some_and(|slot| self.try_slot(slot, state, None))
                || in_link.is_some_and(|caller| self.try_caller(caller, None));
        }
        // Such a kernel keeps its old stack pointer in `rbx`. All below that is full of stale frames.
        let is_a_kernel = self.stack.frames.len() == 1
            && function.is_none()
            && state.stack.is_multiple_of(KERNEL_ALIGNMENT)
            && (KERNEL_ALIGNMENT..SEARCHED_BYTES).contains(&self.base.wrapping_sub(state.stack));
        let start = if is_a_kernel { self.base } else { state.stack };
        for slot in (start..start.saturating_add(SEARCHED_BYTES)).step_by(8) {
            let Some(word) = self.memory.word(slot).filter(|_| self.trials > 0) else { break };
            if self.follows_call(word, function) && self.try_slot(slot, state, function) {
                return true;
            }
        }
        by_frame_pointer.is_some_and(|slot| self.try_slot(slot, state, None))
    }

    /// The caller's frame pointer is either saved below its return address, or still in its register.
    fn try_slot(&mut self, slot: u64, state: &State, function: Option<u64>) -> bool {
        let Some(instruction) = self.memory.word(slot) else { return false };
        let is_saved = function.is_some() || state.frame == Some(slot.wrapping_sub(8));
        let frame = if is_saved { self.memory.word(slot.wrapping_sub(8)) } else { None };
        let stack = slot.wrapping_add(8);
        self.try_caller(State { instruction, stack, frame, link: None }, Some(slot))
    }

    fn try_caller(&mut self, caller: State, slot: Option<u64>) -> bool {
        let Some(trials) = self.trials.checked_sub(1) else { return false };
        let (known, had_strayed) = (self.stack.frames.len(), self.stack.has_strayed);
        self.trials = trials;
        // A stale word may point into the first function itself, which would prove nothing.
        let is_whole = self.from(caller, true, slot) && self.stack.frames.len() > known + 1;
        if !is_whole {
            self.stack.frames.truncate(known);
            self.stack.has_strayed = had_strayed;
        }
        is_whole
    }

    /// Whether `address` comes after an x86-64 call that may have led to `function`, or to code with
    /// no table.
    fn follows_call(&self, address: u64, function: Option<u64>) -> bool {
        let code = |address: u64| {
            let ((module, at), mut bytes) = (self.space.locate(address)?, [0; 8]);
            module.read(at, &mut bytes).map(|()| bytes)
        };
        let has_rule = |at| self.space.locate(at).is_some_and(|(it, at)| it.rule(at).is_some());
        let Some(before) = code(address.wrapping_sub(8)).filter(|_| has_rule(address - 1)) else {
            return false;
        };
        if let [.., 0xe8, a, b, c, d] = before {
            let target = address.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
            if let Some(start) = code(target) {
                let is_a_stub = matches!(
                    start,
                    [0xff, 0x25, ..] | [0xf3, 0x0f, 0x1e, 0xfa, 0xf2 | 0xff, 0xff | 0x25, ..]
                );
                return is_a_stub || function.map_or(!has_rule(target), |it| it == target);
            }
        }
        let is_indirect =
            |length: usize| before[8 - length] == 0xff && before[9 - length] & 0x38 == 0x10;
        [2, 3, 4, 6, 7].into_iter().any(is_indirect)
    }
}
