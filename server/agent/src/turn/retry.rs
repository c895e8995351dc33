//! Repeats a model request that failed for a passing reason.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use dsh_core::Failure;
use dsh_core::agent::events::{Recovery, RequestError};
use dsh_kernel::{Context, Next, Plugin, Service};
use dsh_protocol::events::{LlmRetry, LlmRetryStarted};
use schemars::JsonSchema;
use serde::Deserialize;

const PASSING: &[&str] = &[
    "EMPTY_RESPONSE",
    "INSUFFICIENT_SYSTEM_RESOURCE",
    "RATE_LIMIT",
    "SERVER",
    "STREAM_CLOSED",
    "TIMEOUT",
    "TRANSPORT",
];

pub(super) struct Retry;

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct RetryPolicy {
    /// How often one request is repeated.
    max_retries: u32,
    /// The first wait. Each later one is twice as long, give or take a tenth.
    initial_delay_ms: u64,
    /// The longest wait of our own choosing.
    max_delay_ms: u64,
    /// The longest `Retry-After` that is waited out.
    max_retry_after_ms: u64,
}

impl Default for RetryPolicy {
    fn default() -> Self {
        Self {
            max_retries: 5,
            initial_delay_ms: 500,
            max_delay_ms: 10_000,
            max_retry_after_ms: 120_000,
        }
    }
}

impl Service for RetryPolicy {
    const KEY: &'static str = "retryPolicy";
}

impl Plugin for Retry {
    const NAME: &'static str = "llm-retry";
    const PROVIDES: &'static [&'static str] = &[RetryPolicy::KEY];
    type Config = RetryPolicy;

    async fn apply(ctx: &Context, policy: RetryPolicy) -> Result<()> {
        ctx.provide(Arc::new(policy))?;
        Ok(ctx.wrap(move |event, next| policy.recover(event, next))?)
    }
}

impl RetryPolicy {
    async fn recover(self, event: RequestError, next: Next<RequestError>) -> Result<Recovery> {
        let retry = event.earlier.iter().filter(|failure| is_passing(failure)).count() as u32 + 1;
        let Some(delay_ms) = self.delay_ms(&event.failure, retry) else {
            return next.run(event).await;
        };
        let RequestError { step: at, failure, .. } = event;
        let (turn, step, max_retries) = (at.turn.number, at.number, self.max_retries);
        at.agent.session.append(&LlmRetry { turn, step, retry, max_retries, delay_ms, failure });
        let wait = tokio::time::sleep(Duration::from_millis(delay_ms));
        if at.turn.cancel.run_until_cancelled(wait).await.is_some() {
            at.agent.session.append(&LlmRetryStarted { turn, step, retry });
        }
        Ok(Recovery::Retry)
    }

    /// The wait before the attempt `retry`, from 1; `None` if there is to be none.
    pub(crate) fn delay_ms(&self, failure: &Failure, retry: u32) -> Option<u64> {
        if !is_passing(failure) || retry > self.max_retries {
            return None;
        }
        if let Some(asked) = failure.provider_retry_after_ms {
            return (asked <= self.max_retry_after_ms).then_some(asked);
        }
        let doubled = self.initial_delay_ms.saturating_mul(2u64.saturating_pow(retry - 1));
        Some((doubled.min(self.max_delay_ms) as f64 * (0.9 + 0.2 * fastrand::f64())) as u64)
    }
}

fn is_passing(failure: &Failure) -> bool {
    PASSING.contains(&failure.code.as_str())
}
