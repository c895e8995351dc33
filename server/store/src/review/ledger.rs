//! A session's files, folded from its log. Every change to them is logged here.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use dsh_core::agent::Agent;
use dsh_core::files::editor_uri;
use dsh_core::review::ReviewChanged;
use dsh_protocol::events::{SessionEvent, TurnStart};
use parking_lot::Mutex;

use super::blobs::Blobs;
use super::events::{Entry, FORMAT, Recorded};
use super::file::{Action, File, Image};

/// Longer entries, and any that hold a key, go to a blob, since every client receives every event.
const INLINE_BYTES: usize = 8 << 10;

pub(super) struct Ledger {
    pub(super) blobs: Blobs,
    state: Mutex<State>,
    /// Apart from the state, so that a keystroke never waits for a diff.
    pending: Mutex<HashSet<PathBuf>>,
    /// The user's actions whose edits are on their way through `ctx.fs`.
    pub(super) staged: Mutex<HashMap<PathBuf, Action>>,
    /// Held through each of the user's actions.
    pub(super) acting: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct State {
    files: BTreeMap<PathBuf, File>,
    next_edit: u64,
    command_bytes: u64,
    /// The files that commands have changed.
    from_commands: HashSet<PathBuf>,
    /// Why the earliest changes are no longer known.
    loss: Option<String>,
}

/// An action on a file that was as `before` says.
pub(super) struct Step {
    pub(super) path: PathBuf,
    pub(super) before: Image,
    pub(super) action: Action,
}

#[derive(Default)]
struct Loaded(OnceLock<Arc<Ledger>>);

/// The agent whose review and rewind cover what `agent` changes, and the turn that it counts for.
/// Every change passes through here.
pub(super) fn owner_of(agent: &Arc<Agent>) -> (Arc<Agent>, u32) {
    let owner = agent.lineage().filter_map(Agent::parent).last().unwrap_or(agent).clone();
    let turn = owner.session.newest::<TurnStart>().map_or(0, |start| start.turn);
    (owner, turn)
}

impl Ledger {
    /// Reads the log at first use.
    pub(super) fn of(agent: &Agent) -> Arc<Self> {
        agent.session.local::<Loaded>().0.get_or_init(|| Arc::new(Self::load(agent))).clone()
    }

    /// Whether typing in this file may move a hunk that a client has been shown.
    pub(super) fn is_watching(agent: &Agent, path: &Path) -> bool {
        let loaded = agent.session.local::<Loaded>();
        loaded.0.get().is_some_and(|ledger| ledger.pending.lock().contains(path))
    }

    fn load(agent: &Agent) -> Self {
        let (blobs, mut state) = (Blobs::of(agent), State::default());
        for event in &agent.session.events_of::<Recorded>(0) {
            match read(event, &blobs) {
                Ok(Recorded { moved: true, .. }) => {
                    let loss = Some("the session's folder has changed".to_owned());
                    state = State { loss, ..State::default() };
                }
                Ok(recorded) => {
                    state.count_command(&recorded.entries, recorded.bytes);
                    recorded.entries.iter().for_each(|entry| state.apply(entry));
                }
                Err(error) => {
                    state.files.clear();
                    state.loss = Some(format!("event {} is unusable: {error:#}", event.seq));
                }
            }
        }
        let pending = state.files.iter().filter(|(_, file)| file.is_pending());
        let pending = Mutex::new(pending.map(|(path, _)| path.clone()).collect());
        let (staged, acting) = Default::default();
        Self { blobs, state: Mutex::new(state), pending, staged, acting }
    }

    /// Logs the steps, of distinct files, as one event. `bytes` counts against what commands may
    /// store.
    pub(super) fn record(&self, agent: &Agent, steps: Vec<Step>, bytes: Option<u64>) {
        let mut state = self.state.lock();
        let (mut entries, mut uris) = (Vec::new(), Vec::new());
        for Step { path, before, action } in steps {
            let first = !state.files.contains_key(&path);
            let outside = state.files.entry(path.clone()).or_default().edits_to(&before);
            let entry = Entry { path: path.clone(), first, outside, action };
            state.apply(&entry);
            entries.push(entry);
            uris.push(editor_uri(agent, &path));
            match state.files[&path].is_pending() {
                true => self.pending.lock().insert(path),
                false => self.pending.lock().remove(&path),
            };
        }
        state.count_command(&entries, bytes);
        // If the blob cannot be written, the log takes it all.
        let fits_inline =
            |json: &[u8]| json.len() <= INLINE_BYTES && self.blobs.masked(json) == json;
        let json = serde_json::to_vec(&entries).ok().filter(|json| !fits_inline(json));
        let blob = json.and_then(|json| self.blobs.put(&json).ok());
        entries.retain(|_| blob.is_none());
        agent.session.append(&Recorded { version: FORMAT, entries, blob, bytes, moved: false });
        drop(state);
        agent.ctx.emit(&ReviewChanged { uris });
    }

    /// The file as last recorded.
    pub(super) fn file(&self, path: &Path) -> File {
        self.state.lock().files.get(path).cloned().unwrap_or_default()
    }

    /// The file with what others have done to it. That is not recorded, so a hunk that was typed
    /// over returns when the typing is undone.
    pub(super) fn file_at(&self, path: &Path, now: &Image) -> File {
        let mut file = self.file(path);
        file.follow(&file.edits_to(now));
        file
    }

    pub(super) fn paths(&self, wanted: impl Fn(&File) -> bool) -> Vec<PathBuf> {
        let state = self.state.lock();
        state.files.iter().filter(|(_, file)| wanted(file)).map(|(path, _)| path.clone()).collect()
    }

    pub(super) fn pending_paths(&self) -> Vec<PathBuf> {
        let mut paths = Vec::from_iter(self.pending.lock().iter().cloned());
        paths.sort();
        paths
    }

    /// The newest turn whose edits are in a file.
    pub(super) fn newest_turn(&self) -> Option<u32> {
        self.state.lock().files.values().flat_map(File::turns_in_place).max()
    }

    pub(super) fn is_from_command(&self, path: &Path) -> bool {
        self.state.lock().from_commands.contains(path)
    }

    pub(super) fn command_bytes(&self) -> u64 {
        self.state.lock().command_bytes
    }

    pub(super) fn loss(&self) -> Option<String> {
        self.state.lock().loss.clone()
    }
}

impl State {
    fn count_command(&mut self, entries: &[Entry], bytes: Option<u64>) {
        if let Some(bytes) = bytes {
            self.command_bytes += bytes;
            self.from_commands.extend(entries.iter().map(|entry| entry.path.clone()));
        }
    }

    fn apply(&mut self, entry: &Entry) {
        if entry.first {
            self.files.insert(entry.path.clone(), File::default());
        }
        if let Some(file) = self.files.get_mut(&entry.path) {
            file.follow(&entry.outside);
            file.act(&entry.action, &mut self.next_edit);
        }
    }
}

fn read(event: &SessionEvent, blobs: &Blobs) -> Result<Recorded> {
    let mut recorded: Recorded = event.data.parse()?;
    ensure!(recorded.version == FORMAT, "another version of dsh wrote it");
    if let Some(name) = &recorded.blob {
        recorded.entries = serde_json::from_slice(&blobs.get(name)?)?;
    }
    Ok(recorded)
}
