//! Provides `ctx.telemetry`: a bounded queue that is redacted and posted in batches.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use async_trait::async_trait;
use dsh_core::credentials::Credentials;
use dsh_core::telemetry::{Exported, Record, Redact, Telemetry};
use dsh_kernel::{Context, Plugin, Service};
use parking_lot::Mutex;
use reqwest::header::CONTENT_TYPE;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::{Notify, OnceCell};
use url::Url;

use super::redact::Redactor;
use super::{feed, otlp};

const MAX_QUEUED: usize = 4096;
const MAX_BATCH: usize = 256;
const BATCH_DELAY: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Config {
    /// The full URL of an OTLP/HTTP logs receiver, such as `http://localhost:4318/v1/logs`.
    /// Without it nothing is recorded or sent.
    endpoint: Option<String>,
    /// HTTP headers, each with the name of the credential that holds its value.
    header_credentials: BTreeMap<String, String>,
    /// Also send prompts, replies, paths and tool output, with secrets masked.
    content: bool,
    /// Regular expressions for more text to mask.
    redact: Vec<String>,
}

pub(super) struct Exporter {
    ctx: Context,
    endpoint: Url,
    header_credentials: BTreeMap<String, String>,
    redactor: Redactor,
    queue: Mutex<Vec<Record>>,
    filled: Notify,
    /// Keeps batches in order, and makes a flush wait for the one that is under way.
    sending: tokio::sync::Mutex<()>,
    client: OnceCell<reqwest::Client>,
    is_failing: AtomicBool,
}

impl Plugin for Exporter {
    const NAME: &'static str = "telemetry";
    const PROVIDES: &'static [&'static str] = &[<dyn Telemetry>::KEY];
    type Config = Config;

    async fn apply(ctx: &Context, config: Config) -> Result<()> {
        let Some(endpoint) = config.endpoint else { return Ok(()) };
        let endpoint =
            Url::parse(&endpoint).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let exporter = Arc::new(Self {
            ctx: ctx.clone(),
            endpoint: endpoint
                .context("`endpoint` must be a URL such as http://localhost:4318/v1/logs")?,
            header_credentials: config.header_credentials,
            redactor: Redactor::new(config.content, &config.redact)?,
            queue: Mutex::default(),
            filled: Notify::new(),
            sending: Default::default(),
            client: OnceCell::new(),
            is_failing: AtomicBool::new(false),
        });
        ctx.provide::<dyn Telemetry>(exporter.clone())?;
        feed::follow_sessions(ctx, exporter.clone())?;
        Ok(ctx.spawn(async move {
            loop {
                exporter.filled.notified().await;
                tokio::time::sleep(BATCH_DELAY).await;
                exporter.flush().await;
            }
        })?)
    }
}

#[async_trait]
impl Telemetry for Exporter {
    fn record(&self, mut record: Record) {
        self.redactor.narrow(&mut record.body);
        let mut queue = self.queue.lock();
        if queue.len() < MAX_QUEUED {
            queue.push(record);
            self.filled.notify_one();
        }
    }

    async fn flush(&self) {
        let _alone = self.sending.lock().await;
        let queued = std::mem::take(&mut *self.queue.lock());
        for batch in self.redact(queued).await.chunks(MAX_BATCH) {
            let error = self.post(batch).await.err().map(|error| format!("{error:#}"));
            let was_failing = self.is_failing.swap(error.is_some(), Ordering::Relaxed);
            if let Some(error) = error.as_ref().filter(|_| !was_failing) {
                tracing::warn!("telemetry is dropped until its receiver answers: {error}");
            }
            self.ctx.emit(&Exported { records: batch.len(), error });
        }
    }
}

impl Exporter {
    async fn redact(&self, records: Vec<Record>) -> Vec<Record> {
        let credentials = self.ctx.lookup::<dyn Credentials>();
        let mut cleared = Vec::new();
        for record in records {
            let unchanged = |Redact { record }| async { Ok(Some(record)) };
            match self.ctx.waterfall(Redact { record }, unchanged).await {
                Ok(kept) => cleared.extend(kept),
                Err(error) => tracing::warn!("a telemetry record is withheld: {error:#}"),
            }
        }
        for record in &mut cleared {
            self.redactor.mask(&mut record.body, credentials.as_deref());
        }
        cleared
    }

    async fn post(&self, batch: &[Record]) -> Result<()> {
        let client = self.client.get_or_try_init(|| async { self.connect() }).await?;
        let mut request =
            client.post(self.endpoint.clone()).header(CONTENT_TYPE, "application/json");
        for (header, name) in &self.header_credentials {
            let value = self.ctx.require::<dyn Credentials>()?.get(name)?;
            request = request.header(header, value.with_context(|| format!("{name} is not set"))?);
        }
        let response = request.body(otlp::encode(batch)).send().await;
        let status = response.map_err(reqwest::Error::without_url)?.status();
        ensure!(status.is_success(), "it answered {status}");
        Ok(())
    }

    fn connect(&self) -> Result<reqwest::Client> {
        Ok(dsh_core::http::client_for(self.endpoint.as_str())?.timeout(TIMEOUT).build()?)
    }
}
