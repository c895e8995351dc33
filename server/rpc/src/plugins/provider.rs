//! A model adapter at the other end of a connection.

use std::time::Duration;

use dsh_core::failure_of;
use dsh_core::llm::{ChunkStream, ModelAdapter, ModelInfo};
use dsh_core::session::Request;
use dsh_protocol::message::Message;
use dsh_protocol::methods::CallPluginModel;
use dsh_protocol::model::{Chunk, Finish, Route};
use dsh_protocol::plugin::{PluginModelParams, Provider, ProviderModel};
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;

use super::link::Link;

const IDLE_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) struct RemoteProvider {
    pub(super) link: Link,
    pub(super) provider: Provider,
}

/// Takes the plugin's `dsh/plugin/chunk` notifications for one request, until it drops.
struct Subscription(Link, String);

impl Drop for Subscription {
    fn drop(&mut self) {
        self.0.0.plugin.streams.lock().remove(&self.1);
    }
}

impl ModelAdapter for RemoteProvider {
    fn provider(&self) -> &str {
        &self.provider.provider
    }

    fn route(&self) -> Route {
        let provider = self.provider().to_owned();
        Route { label: provider.clone(), provider, credential: None, ready: true }
    }

    fn models(&self) -> Vec<ModelInfo> {
        let info = |ProviderModel { id, context_window }| ModelInfo {
            id,
            context_window,
            ..ModelInfo::default()
        };
        self.provider.models.iter().cloned().map(info).collect()
    }

    fn stream(&self, request: Request) -> ChunkStream {
        let (link, stream_id, (sender, mut receiver)) =
            (self.link.clone(), dsh_core::new_id(), mpsc::channel(256));
        link.0.plugin.streams.lock().insert(stream_id.clone(), sender.clone());
        let subscription = Subscription(link.clone(), stream_id.clone());
        let params = PluginModelParams {
            stream_id,
            header: request.header().clone(),
            messages: messages_of(&request),
        };
        let ask = async move {
            let link = &subscription.0;
            let answer = link.call_patiently::<CallPluginModel>(&params).await;
            link.0.peer.caught_up().await;
            for chunk in answer.map_or_else(
                |error| vec![failure_of(&error).into()],
                |answer| finished(answer.unwrap_or_default().chunks),
            ) {
                sender.send(chunk).await.ok();
            }
        };
        let received = stream::poll_fn(move |context| receiver.poll_recv(context));
        let all =
            stream::select(received, stream::once(ask).filter_map(|()| async { None })).boxed();
        // Nothing follows the first `finish`.
        stream::unfold(Some((all, link)), |state| async move {
            let (mut all, link) = state?;
            let next = tokio::time::timeout(IDLE_TIMEOUT, all.next()).await;
            let chunk =
                next.unwrap_or_else(|_| Some(failure_of(&link.hung(IDLE_TIMEOUT)).into()))?;
            let goes_on = !matches!(chunk, Chunk::Finish { .. });
            Some((chunk, goes_on.then_some((all, link))))
        })
        .boxed()
    }
}

pub(super) fn messages_of(request: &Request) -> Vec<Message> {
    request.messages().iter().map(|message| Message::clone(message)).collect()
}

pub(super) fn finished(mut chunks: Vec<Chunk>) -> Vec<Chunk> {
    if !chunks.iter().any(|chunk| matches!(chunk, Chunk::Finish { .. })) {
        chunks.push(Chunk::Finish { reason: Finish::Stop });
    }
    chunks
}
