//! Holds on to sessions that were closed while the disk was full, until there is room.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use dsh_kernel::Context;
use parking_lot::Mutex;

use super::Session;

const RETRY_AFTER: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
pub(super) struct Unsaved(Arc<Mutex<HashMap<String, Arc<Session>>>>);

impl Unsaved {
    /// Tries for as long as `ctx` lives, and once more at its end.
    pub(super) fn keep(&self, ctx: &Context, session: &Arc<Session>) -> Result<()> {
        self.0.lock().insert(session.id().to_owned(), session.clone());
        let (unsaved, id) = (self.clone(), session.id().to_owned());
        let (at_end, last_id) = (unsaved.clone(), id.clone());
        ctx.defer(async move {
            if let Err(error) = at_end.save(&last_id).await {
                tracing::error!("the end of session {last_id} is lost: {error:#}");
            }
        })?;
        ctx.spawn(async move {
            while unsaved.save(&id).await.is_err() {
                tokio::time::sleep(RETRY_AFTER).await;
            }
            Ok(())
        })?;
        Ok(())
    }

    /// Succeeds if nothing of this session waits any longer.
    pub(super) async fn save(&self, id: &str) -> Result<()> {
        let waiting = self.0.lock().get(id).cloned();
        waiting.map(|session| session.flush()).transpose()?;
        self.release(id).await
    }

    /// Gives up the session's lock, and whatever still cannot be written.
    pub(super) async fn release(&self, id: &str) -> Result<()> {
        let waiting = self.0.lock().remove(id);
        match waiting {
            Some(session) => session.detach().await,
            None => Ok(()),
        }
    }
}
