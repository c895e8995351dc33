//! The last words of a helper program, to explain its failure.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::task::AbortOnDropHandle;

const KEPT_BYTES: usize = 1_000;

pub(crate) struct Tail {
    kept: Arc<Mutex<Vec<u8>>>,
    reading: AbortOnDropHandle<()>,
}

impl Tail {
    /// Keeps reading, so that the program never blocks on a full pipe.
    pub(crate) fn of(mut stderr: impl AsyncRead + Send + Unpin + 'static) -> Self {
        let kept = Arc::new(Mutex::new(Vec::new()));
        let shared = kept.clone();
        let reading = tokio::spawn(async move {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = stderr.read(&mut buffer).await {
                let mut kept = shared.lock();
                kept.extend(&buffer[..length]);
                let excess = kept.len().saturating_sub(KEPT_BYTES);
                kept.drain(..excess);
            }
        });
        Self { kept, reading: AbortOnDropHandle::new(reading) }
    }

    /// `ending`, and what the program said before it.
    pub(crate) async fn explain(self, ending: String) -> String {
        tokio::time::timeout(Duration::from_secs(1), self.reading).await.ok();
        match String::from_utf8_lossy(&self.kept.lock()).trim() {
            "" => ending,
            said => format!("{ending} ({said})"),
        }
    }
}
