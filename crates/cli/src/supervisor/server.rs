//! Answering the agents: each tells of its process, reports in, asks for its log to be folded, and hands over arrays.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use wakeline_analysis::{Compactor, Origins};
use wakeline_format::channel::{self, Connection, Reply, Request, RequestKind};
use wakeline_format::clock::unix_ns;
use wakeline_format::folder::{ProcessFolder, Recording};
use wakeline_format::log::Urgency;
use wakeline_format::metadata::Run;
use wakeline_format::notice::Notice;
use wakeline_format::supervisor_registry::SupervisorRegistry;
use wakeline_format::telemetry::{self, Sample};

use super::arrays::DumpService;
use super::background;
use crate::io::output;
use crate::monitor::Monitor;

/// Bound before the program starts, so that its first request finds it.
pub struct Socket {
    listener: UnixListener,
    pub name: String,
}

pub struct Server {
    pub recording: Recording,
    pub samples: PathBuf,
    run: Run,
    monitor: Monitor,
    dump_service: Option<Arc<DumpService>>,
    summarise: Option<fn(&Recording)>,
    origins: Origins,
    /// Those that have reported in, by their folders' names.
    clients: Mutex<BTreeMap<String, Arc<Client>>>,
}

/// A recorded process whose agent has reported in.
struct Client {
    folder: ProcessFolder,
    /// Held during a fold. False once there are to be no more.
    may_fold: Mutex<bool>,
    /// How many have made room.
    folds: AtomicU64,
}

impl Socket {
    pub fn bind() -> io::Result<Self> {
        let name = format!("wakeline-{}-{}", std::process::id(), unix_ns());
        Ok(Self { listener: channel::listen(&name)?, name })
    }
}

impl Server {
    /// The caller has all signals blocked, and the threads inherit that.
    pub fn open(
        socket: Option<Socket>,
        recording: &Recording,
        run: &Run,
        samples: PathBuf,
        monitor: Monitor,
        summarise: Option<fn(&Recording)>,
    ) -> Arc<Self> {
        let dump_service = run.array_options.any().then(|| DumpService::start(run));
        let server = Arc::new(Self {
            recording: recording.clone(),
            samples,
            run: run.clone(),
            monitor,
            dump_service,
            summarise,
            origins: Origins::default(),
            clients: Mutex::default(),
        });
        let answering = server.clone();
        background::spawn(move || {
            for stream in socket.iter().flat_map(|socket| socket.listener.incoming()) {
                match stream.map(Connection::trusting) {
                    // An error here means that the agent is gone, and there is nobody to tell.
                    Ok(Ok(line)) => _ = answering.take_up(line),
                    // Another user gets not even a thread.
                    Ok(Err(_)) => {}
                    // Out of descriptors, until an answer is done.
                    Err(_) => std::thread::sleep(Duration::from_millis(10)),
                }
            }
        });
        server
    }

    pub fn client_folders(&self) -> Vec<ProcessFolder> {
        lock(&self.clients).values().map(|client| client.folder.clone()).collect()
    }

    /// Waits for what is being written, and writes what is owed to the processes that have ended.
    pub fn close(&self, run: &Run) {
        self.dump_service.iter().for_each(|dump_service| dump_service.finish(run));
        let clients: Vec<_> = lock(&self.clients).values().cloned().collect();
        clients.iter().for_each(|client| *lock(&client.may_fold) = false);
        // A rank must not list the folders of all the others.
        let sampled = self.monitor.close();
        let folders = if run.job.is_some() {
            let others = sampled.iter().filter(|it| !lock(&self.clients).contains_key(&it.name()));
            self.client_folders().into_iter().chain(others.cloned()).collect()
        } else {
            self.recording.processes().unwrap_or_default()
        };
        let shared = self.recording.run().unwrap_or_else(|_| run.clone());
        let compactor = Compactor { recording: &self.recording, run, samples: &self.samples };
        let _ = std::panic::catch_unwind(|| {
            Compactor::name_samples(&sampled);
            compactor.seal(&folders, &shared)
        });
        for folder in self.client_folders() {
            if let Some(log) = folder.scratch_link().filter(|log| log.exists()) {
                output::complain(&format!(
                    "{} stays on scratch, because its process still runs or the recording had no room for it. Put it in place of the link in {} before this node is wiped",
                    log.display(),
                    folder.path().display()
                ));
            }
        }
    }

    /// A program waits for the answer to each notice, so those do without the start of a thread.
    fn take_up(self: &Arc<Self>, mut line: Connection) -> io::Result<()> {
        const PROMPT: Duration = Duration::from_millis(5);
        let server = self.clone();
        match line.has_message_within(PROMPT).then(|| line.receive::<Request>()).transpose()? {
            Some(it) if matches!(it.0.matter, RequestKind::Notice(_)) => {
                return self.answer(line, it);
            }
            Some(it) => background::spawn(move || _ = server.answer(line, it)),
            None => {
                background::spawn(move || _ = line.receive().and_then(|it| server.answer(line, it)))
            }
        }
        Ok(())
    }

    fn answer(&self, mut line: Connection, request: (Request, Vec<OwnedFd>)) -> io::Result<()> {
        let (Request { folder: name, start_ns, matter }, mut descriptors) = request;
        let pid = line.peer()?;
        if let RequestKind::Origin { module, addresses } = &matter {
            return line.send(&Reply::Origin(self.origins.of(module, addresses)), &[]);
        }
        if let RequestKind::Notice(notice) = matter {
            if let (Notice::Sharing(what), Some(file)) = (&notice, descriptors.pop()) {
                self.monitor.share(pid, start_ns, *what, file);
            }
            let path = self.monitor.hear(pid, start_ns, notice);
            return line.send(&path.map_or(Reply::Done, Reply::Path), &[]);
        }
        let client = self.client(&name).ok_or(io::ErrorKind::NotFound)?;
        if let RequestKind::Line(stack) = matter {
            self.monitor.hear(pid, start_ns, Notice::Flush);
            return line.send(&Reply::Line(self.origins.of_allocation(&client.folder, stack)), &[]);
        }
        match (matter, &self.dump_service) {
            (RequestKind::Hello, _) => {
                self.monitor.move_into(pid, start_ns, client.folder.clone());
                _ = telemetry::append::<(), ()>(
                    &self.samples,
                    &[Sample::Joined { folder: name.into() }],
                )
            }
            (RequestKind::Abort, _) => self.summarise_before_abort(),
            (RequestKind::Fold(urgency), _) => {
                self.monitor.write(pid);
                return line.send(&self.fold(&client, urgency)?, &[]);
            }
            (matter, Some(dump_service)) => {
                dump_service.answer(&mut line, &client.folder, matter, descriptors)?
            }
            (_, None) => {}
        }
        line.send(&Reply::Done, &[])
    }

    fn summarise_before_abort(&self) {
        let registry = SupervisorRegistry(&self.recording);
        match self.summarise.filter(|_| self.run.job.is_some()) {
            Some(summarise) if registry.claim_summary() => {
                summarise(&self.recording);
                // MPICH's launcher drops what it has not read when the abort reaches it.
                output::wait_until_remarks_are_read();
                registry.note_summary_printed();
            }
            Some(_) => registry.wait_for_summary(),
            None => {}
        }
    }

    /// A line that closes with no answer tells the agent to do without a bound.
    fn fold(&self, client: &Client, urgency: Urgency) -> io::Result<Reply> {
        let (before, mut may_fold) = (client.folds.load(SeqCst), lock(&client.may_fold));
        if *may_fold && (urgency == Urgency::Soon || client.folds.load(SeqCst) == before) {
            let compactor =
                Compactor { recording: &self.recording, run: &self.run, samples: &self.samples };
            match compactor.fold_oldest(&client.folder, urgency) {
                Ok(freed) => _ = client.folds.fetch_add((freed > 0).into(), SeqCst),
                Err(why) => {
                    *may_fold = false;
                    if !why.is_not_found() {
                        output::complain(&format!(
                            "old events cannot be folded, so the log grows on: {why}"
                        ));
                    }
                }
            }
        }
        if !*may_fold {
            return Err(io::ErrorKind::Unsupported.into());
        }
        Ok(if client.folds.load(SeqCst) == before { Reply::Done } else { Reply::Cleared })
    }

    fn client(&self, name: &str) -> Option<Arc<Client>> {
        if let Some(known) = lock(&self.clients).get(name) {
            return Some(known.clone());
        }
        let client = Client {
            folder: self.recording.process(name)?,
            may_fold: Mutex::new(true),
            folds: 0.into(),
        };
        Some(lock(&self.clients).entry(name.into()).or_insert(Arc::new(client)).clone())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
