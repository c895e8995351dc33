//! What every wire format needs to know of a request.

use std::borrow::Cow;

use anyhow::Result;
use bytes::Bytes;
use dsh_core::compaction::header_tokens;
use dsh_core::fail;
use dsh_core::llm::ModelInfo;
use dsh_core::session::{LoggedMessage, Purpose, Request};
use dsh_protocol::message::{Block, Image, Message, Source};
use dsh_protocol::model::RequestHeader;
use serde_json::Value;

use super::Dialect;
use super::json::{self, List};
use super::parameters::as_one_object;
use crate::route::RouteConfig;

/// Providers refuse a request with many more images than this, or shrink them.
const MAX_IMAGES: usize = 20;
const MAX_IMAGE_BYTES: usize = 20 << 20;

/// Reasoning comes out of a reply's limit, and would use up one meant for a few words.
const MIN_TOKENS_WITH_REASONING: u64 = 4096;

const NO_TEXT: &str = "(no text)";

pub(super) const EFFORT_OFF: &str = "off";

pub(crate) struct Outgoing<'a> {
    pub(super) request: &'a Request,
    pub(super) header: &'a RequestHeader,
    pub(super) dialect: Dialect,
    pub(super) effort: Option<&'a str>,
    /// The model's template takes only roles that alternate.
    pub(super) alternates: bool,
    model: &'a ModelInfo,
    route: &'a RouteConfig,
    /// The images of the messages before this one are left out.
    first_with_images: usize,
}

/// One message of the history, as this request shows it.
#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub(super) message: &'a LoggedMessage,
    /// Why its images are left out, if they are.
    pub(super) hidden: Option<&'static str>,
    /// The provider's data by block, if the model that is asked now wrote the message.
    pub(super) replay_state: &'a [Value],
    /// The provider that is asked now wrote it.
    pub(super) is_own: bool,
}

/// Something that a user or a tool shows the model.
pub(super) enum Part<'a> {
    Text(&'a str),
    Image(&'a Image),
}

impl<'a> Outgoing<'a> {
    pub(crate) fn new(
        request: &'a Request,
        model: &'a ModelInfo,
        route: &'a RouteConfig,
        alternates: bool,
    ) -> Result<Self> {
        let header = request.header();
        let effort = match request.purpose() {
            Purpose::Title => model.efforts.first(),
            _ => header.config.reasoning_effort.as_ref().or(model.effort.as_ref()),
        };
        if let Some(effort) = effort.filter(|effort| !model.efforts.contains(effort)) {
            return Err(fail!(
                "UNSUPPORTED_EFFORT",
                "{} does not take the effort `{effort}`; choose another with `/effort`",
                model.id
            ));
        }
        let first_with_images = match model.images {
            true => first_with_images(request.messages().iter().map(|message| &***message)),
            false => 0,
        };
        let (dialect, effort) = (route.dialect, effort.map(String::as_str));
        Ok(Self { request, header, dialect, effort, alternates, model, route, first_with_images })
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = Entry<'a>> {
        self.request.messages().iter().enumerate().map(|(index, message)| {
            let hidden = match self.model.images {
                _ if images(&message.content).next().is_none() => None,
                false => Some("[An image is left out: this model cannot see images.]"),
                true if index < self.first_with_images => Some("[An older image is left out.]"),
                true => None,
            };
            let (is_own, replay_state) = match &message.source {
                Source::Model { provider, model, replay_state }
                    if *provider == self.header.config.provider =>
                {
                    (true, if *model == self.model.id { &replay_state[..] } else { &[] })
                }
                _ => (false, &[][..]),
            };
            Entry { message, hidden, replay_state, is_own }
        })
    }

    /// The message's items, encoded once for as long as `entry` and the route stay the same.
    pub(super) fn encoded(&self, entry: Entry, encode: impl FnOnce() -> Vec<Value>) -> Bytes {
        entry
            .message
            .encoded((self.route.api, self.dialect, entry.variant()), |_| json::items(encode()))
    }

    pub(super) fn reasons(&self) -> bool {
        self.effort.is_some_and(|effort| effort != EFFORT_OFF)
    }

    /// Models that reason take no temperature.
    pub(super) fn temperature(&self) -> Option<f64> {
        self.header.config.temperature.filter(|_| !self.reasons())
    }

    /// The effort in OpenAI's terms.
    pub(super) fn effort_or_none(&self) -> Option<&str> {
        self.effort.map(|effort| if effort == EFFORT_OFF { "none" } else { effort })
    }

    /// The size of the prompt, erring high.
    fn prompt_tokens(&self) -> u64 {
        let messages = self.request.messages().iter().map(|message| message.tokens());
        (header_tokens(self.header) + messages.sum::<u64>()) * 5 / 4
    }

    /// Whether the prompt fits `window`, but not together with the reply's limit.
    pub(crate) fn asks_too_much_for(&self, window: u64) -> bool {
        let room = window.checked_sub(self.prompt_tokens());
        self.header.config.max_tokens.is_none() && room.is_some() && self.max_tokens() > room
    }

    /// The reply's limit. It shares the window with the history, so it shrinks as that grows.
    pub(super) fn max_tokens(&self) -> Option<u64> {
        // The estimate may be too high, so some room is always granted.
        let room_in = |window: u64| window.saturating_sub(self.prompt_tokens()).max(window / 16);
        let room = self.model.context_window.map_or(u64::MAX, room_in);
        let least = if self.reasons() { MIN_TOKENS_WITH_REASONING.min(room) } else { 0 };
        match (self.header.config.max_tokens, self.model.max_output_tokens) {
            (Some(asked), most) => Some(asked.max(least).min(most.unwrap_or(u64::MAX))),
            (None, most) => most.map(|most| most.min(room)),
        }
    }

    /// `fields` and the route's own, with `history` as the field `name`.
    pub(super) fn body(&self, fields: Value, name: &str, history: List) -> Vec<u8> {
        let Value::Object(mut fields) = fields else { unreachable!("a body is an object") };
        fields.extend(self.route.extra_body.clone());
        history.into_body(name, fields)
    }

    /// The tools in a format's own shape; null if there are none.
    pub(super) fn tools(&self, shape: impl Fn(&str, &str, &Value) -> Value) -> Value {
        let tools = self.header.tools.iter();
        let tools = tools
            .map(|tool| shape(&tool.name, &tool.description, &as_one_object(&tool.parameters)));
        if self.header.tools.is_empty() { Value::Null } else { tools.collect() }
    }
}

impl<'a> Entry<'a> {
    /// All that can differ between two encodings of one message.
    pub(super) fn variant(&self) -> u64 {
        let placeholder = self.hidden.map_or(0, str::len) as u64;
        placeholder << 2 | u64::from(self.replay_state.is_empty()) << 1 | u64::from(self.is_own)
    }

    /// Each block with its replay state, which may be null.
    pub(super) fn blocks(&self) -> impl Iterator<Item = (&'a Block, &'a Value)> + use<'a> {
        let states = self.replay_state.iter().chain(std::iter::repeat(&Value::Null));
        self.message.content.iter().zip(states)
    }

    /// The text and images of `blocks`. Providers refuse blank text, and an empty list.
    pub(super) fn parts(&self, blocks: &'a [Block]) -> Vec<Part<'a>> {
        let parts = blocks.iter().filter_map(|block| match block {
            Block::Text { text } if !text.trim().is_empty() => Some(Part::Text(text)),
            Block::Image(image) => Some(self.hidden.map_or(Part::Image(image), Part::Text)),
            _ => None,
        });
        let parts: Vec<_> = parts.collect();
        if parts.is_empty() { vec![Part::Text(NO_TEXT)] } else { parts }
    }

    /// A plain string, which every server takes, unless there are images to show.
    pub(super) fn text_or_parts(
        &self,
        blocks: &'a [Block],
        shape: impl Fn(Part) -> Value,
    ) -> Value {
        match self.shows_images() {
            true => self.parts(blocks).into_iter().map(shape).collect(),
            false => self.text(blocks).into(),
        }
    }

    pub(super) fn shows_images(&self) -> bool {
        self.hidden.is_none() && images(&self.message.content).next().is_some()
    }

    /// The text of `blocks`, or a placeholder if there is none.
    pub(super) fn text(&self, blocks: &'a [Block]) -> Cow<'a, str> {
        let texts = self.parts(blocks).into_iter().filter_map(|part| match part {
            Part::Text(text) => Some(Cow::from(text)),
            Part::Image(_) => None,
        });
        texts.reduce(|joined, text| joined + "\n" + text).unwrap_or(NO_TEXT.into())
    }
}

pub(super) fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.mime_type, image.data)
}

/// Those in tool results too.
pub(super) fn images(blocks: &[Block]) -> impl Iterator<Item = &Image> {
    let flat = blocks.iter().flat_map(|block| match block {
        Block::ToolResult { content, .. } => &content[..],
        block => std::slice::from_ref(block),
    });
    flat.filter_map(|block| if let Block::Image(image) = block { Some(image) } else { None })
}

/// The first message whose images are sent. Old images go half a budget at a time, so
/// that the provider's cache is seldom lost.
fn first_with_images<'a>(messages: impl Iterator<Item = &'a Message>) -> usize {
    let mut kept = std::collections::VecDeque::new();
    let (mut first, mut count, mut bytes) = (0, 0, 0);
    for (index, message) in messages.enumerate() {
        for image in images(&message.content) {
            kept.push_back((index, image.data.len()));
            (count, bytes) = (count + 1, bytes + image.data.len());
        }
        if count <= MAX_IMAGES && bytes <= MAX_IMAGE_BYTES {
            continue;
        }
        while let Some(&(oldest, size)) = kept.front() {
            // The newest message keeps its images if they fit at all.
            let share = if oldest == index { 1 } else { 2 };
            if oldest >= first && count <= MAX_IMAGES / share && bytes <= MAX_IMAGE_BYTES / share {
                break;
            }
            kept.pop_front();
            (first, count, bytes) = (oldest + 1, count - 1, bytes - size);
        }
    }
    first
}
