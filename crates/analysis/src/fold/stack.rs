//! The spans that one thread has open.

use serde::{Deserialize, Serialize};
use wakeline_format::log::{Lane, SiteId};

use super::bounds;
use super::events::{Event, Span, Track};
use super::sweep::{Position, Wait};
use super::tree::{NodeId, ROOT, Tree};

#[derive(Serialize, Deserialize)]
pub struct Stack {
    thread: u32,
    frames: Vec<Frame>,
    /// Lanes share a count by their number's remainder.
    open_in_lane: [u32; Lane::PACKED],
    /// What open spans wait for, each with the number of frames up to its own.
    waits: Vec<(usize, Wait)>,
    /// Where the next span belongs, if not under the innermost.
    pub adoptive: Option<Parent>,
    pub last_region: Option<NodeId>,
    /// Of its last begin or end. A mark has no time of its own.
    pub last_time: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Frame {
    pub node: NodeId,
    pub site: SiteId,
    /// False for a call to a device from within a kernel, copy, fence or target region, which is a
    /// part of that row and not a second one.
    pub is_row: bool,
    pub lane: Lane,
    pub begin: u64,
    /// How many rows it is inside.
    depth: u32,
    pub bytes: Option<u64>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Parent {
    pub node: NodeId,
    is_call: bool,
}

impl Stack {
    pub fn new(thread: u32) -> Self {
        Self {
            thread,
            frames: Vec::new(),
            open_in_lane: [0; Lane::PACKED],
            waits: Vec::new(),
            adoptive: None,
            last_region: None,
            last_time: 0,
        }
    }

    pub fn is_sound(&self, tree: &Tree) -> bool {
        let mut open_in_lane = [0; Lane::PACKED];
        self.frames.iter().for_each(|frame| open_in_lane[frame.lane.index() % Lane::PACKED] += 1);
        let remembered = self.adoptive.map(|it| it.node).into_iter().chain(self.last_region);
        open_in_lane == self.open_in_lane
            && self.frames.iter().map(|it| it.node).chain(remembered).all(|node| tree.has(node))
            && self.frames.iter().all(|it| it.depth < 1 << 31 && bounds::each([it.begin]))
    }

    pub fn top(&self) -> Option<Frame> {
        self.frames.last().copied()
    }

    pub fn innermost(&self, lane: Lane) -> Option<Frame> {
        self.frames.iter().rfind(|frame| frame.lane == lane).copied()
    }

    /// A thread that runs a row inside a wait, as a task at a barrier, is not waiting meanwhile.
    #[inline]
    pub fn position(&self) -> Position<'_> {
        let is_in_force = |(depth, _): &&(usize, Wait)| {
            self.frames.iter().skip(*depth).all(|frame| !frame.is_row)
        };
        Position {
            node: self.parent().node,
            wait: self.waits.last().filter(is_in_force).map(|(_, wait)| wait),
        }
    }

    /// The wait that it is in, and when that began.
    pub fn open_wait(&self) -> Option<(Wait, u64)> {
        let (wait, (depth, _)) = self.position().wait.zip(self.waits.last())?;
        Some((*wait, self.frames.get(depth.checked_sub(1)?)?.begin))
    }

    #[inline]
    pub fn parent(&self) -> Parent {
        self.frames.last().map_or(Parent { node: ROOT, is_call: false }, |top| Parent {
            node: top.node,
            is_call: top.lane.is_call(),
        })
    }

    /// What is counted during a barrier is the work of the rest of its region's team.
    pub fn counted_node(&self) -> NodeId {
        self.frames
            .iter()
            .rfind(|frame| frame.lane != Lane::TASK_WAIT)
            .map_or(ROOT, |frame| frame.node)
    }

    #[inline]
    pub fn take_ended_wait(&mut self) -> Option<Wait> {
        self.waits.pop_if(|(depth, _)| *depth > self.frames.len()).map(|(_, wait)| wait)
    }

    pub fn wait_for(&mut self, wait: Wait) {
        self.waits.pop_if(|(depth, _)| *depth == self.frames.len());
        self.waits.push((self.frames.len(), wait));
    }

    #[inline(always)]
    pub fn begin(&mut self, tree: &mut Tree, time: u64, site: SiteId, lane: Lane) {
        let Parent { node: parent, is_call } = self.adoptive.take().unwrap_or(self.parent());
        let is_row = !(is_call && lane.joins_a_call());
        let node = if is_row { tree.child(parent, site) } else { parent };
        tree.node(node).count += u64::from(is_row);
        let depth = self.frames.last().map_or(0, |top| top.depth + u32::from(top.is_row));
        let frame = Frame { node, site, is_row, lane, begin: time, depth, bytes: None };
        self.tell_begin(tree, frame);
        self.last_time = time;
        self.frames.push(frame);
        self.open_in_lane[lane.index() % Lane::PACKED] += 1;
    }

    pub fn add_bytes(&mut self, tree: &mut Tree, bytes: u64) {
        tree.row_of(self.parent().node).add_bytes(bytes);
        if let Some(top) = self.frames.last_mut() {
            top.bytes = Some(bytes.saturating_add(top.bytes.unwrap_or(0)));
        }
    }

    pub fn tell_open_spans(&self, tree: &mut Tree) {
        self.frames.iter().for_each(|frame| self.tell_begin(tree, *frame));
    }

    #[inline(always)]
    fn tell_begin(&self, tree: &mut Tree, frame: Frame) {
        if frame.is_row {
            tree.tell(frame.node, |label| Event::Begin {
                thread: self.thread,
                label,
                time_ns: frame.begin,
            });
        }
    }

    /// Returns false if nothing is open in the lane.
    #[inline(always)]
    pub fn end(&mut self, tree: &mut Tree, time: u64, lane: Lane) -> bool {
        match self.frames.pop_if(|top| top.lane == lane) {
            Some(frame) => self.close(tree, frame, time, true),
            None if self.open_in_lane[lane.index() % Lane::PACKED] == 0 => return false,
            None if self.frames.iter().rev().all(|frame| frame.lane != lane) => return false,
            None => self.end_below_top(tree, time, lane),
        }
        true
    }

    /// Ends every span, and returns those that are rows, outermost first.
    pub fn abandon(&mut self, tree: &mut Tree, time: u64) -> Vec<Frame> {
        self.waits.clear();
        let frames = std::mem::take(&mut self.frames);
        frames.iter().rev().for_each(|frame| self.close(tree, *frame, time, false));
        frames.into_iter().filter(|frame| frame.is_row).collect()
    }

    /// Another source's regions above it stay open. A call above it was left by an exception.
    #[cold]
    fn end_below_top(&mut self, tree: &mut Tree, time: u64, lane: Lane) {
        let Some(at) = self.frames.iter().rposition(|frame| frame.lane == lane) else { return };
        for (index, frame) in self.frames.split_off(at).into_iter().enumerate().rev() {
            if index == 0
                || frame.lane.is_call() && !lane.is_call()
                || frame.lane == Lane::DEVICE_CALL
            {
                if self.frames.len() > at && frame.is_row {
                    tree.outlived.insert(frame.node);
                }
                self.close(tree, frame, time, true);
            } else {
                self.frames.push(frame);
            }
        }
        self.frames[at..].reverse();
    }

    #[inline(always)]
    fn close(&mut self, tree: &mut Tree, frame: Frame, time: u64, ended: bool) {
        self.open_in_lane[frame.lane.index() % Lane::PACKED] -= 1;
        self.last_time = time;
        if frame.is_row {
            tree.add_span(frame.node, frame.begin..time, ended);
            let (track, Frame { begin: start_ns, depth, bytes, .. }) =
                (Track::Thread(self.thread), frame);
            let end_ns = time.max(start_ns);
            tree.tell(frame.node, |label| {
                Event::Span(Span {
                    track,
                    label,
                    depth,
                    start_ns,
                    end_ns,
                    bytes,
                    is_open: !ended,
                    flow: None,
                })
            });
        }
        if !frame.lane.is_call() {
            self.last_region = Some(frame.node);
        }
    }
}
