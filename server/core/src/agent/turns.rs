//! The turns that the user can go back to.

use dsh_protocol::events::{SurfaceOp, TurnStart, UserMessage};
use dsh_protocol::message::Source;
use dsh_protocol::session::Choice;

use crate::session::{Session, timeline};
use crate::text::shorten;

pub struct PastTurn {
    pub number: u32,
    /// The seq of its `turn/start`.
    pub start_seq: u64,
    /// What the user asked first; empty if a plugin started the turn.
    pub prompt: String,
}

impl Session {
    /// Oldest first, without those that a rewind went back over.
    pub fn turns(&self) -> Vec<PastTurn> {
        let mut turns = Vec::<PastTurn>::new();
        for event in timeline(&self.all_events()) {
            if let Some(TurnStart { turn }) = event.parse() {
                turns.push(PastTurn { number: turn, start_seq: event.seq, prompt: String::new() });
            } else if event.surface_op == Some(SurfaceOp::Append)
                && let Some(turn) = turns.last_mut().filter(|turn| turn.prompt.is_empty())
                && let Some(UserMessage(message)) = event.parse()
                && message.source == Source::User
            {
                turn.prompt = message.text();
            }
        }
        turns
    }

    /// One choice of `<command> <turn>` for each turn, newest first.
    pub fn turn_choices(&self, command: &str) -> Vec<Choice> {
        let choice = |turn: PastTurn| Choice {
            label: turn.number.to_string(),
            description: shorten(turn.prompt.lines().next().unwrap_or_default(), 80).into_owned(),
            line: format!("{command} {}", turn.number),
            current: false,
        };
        self.turns().into_iter().rev().map(choice).collect()
    }
}
