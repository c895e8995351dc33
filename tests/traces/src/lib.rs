//! Holds every message in a `DSH_TRACE` folder to the published schema.

mod schema;

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::{Result, ensure};
use serde_json::Value;

use schema::violations;

/// Whose messages are checked.
#[derive(Clone, Copy, PartialEq)]
pub enum Sides {
    Both,
    /// For a test whose peer sends bad messages on purpose.
    Server,
}

/// Returns how many messages there were.
pub fn check(folder: &Path, sides: Sides) -> Result<usize> {
    let (mut count, mut problems) = (0, BTreeSet::new());
    for file in folder.read_dir()? {
        let (trace, mut connection) = (std::fs::read(file?.path())?, Connection::default());
        // A server that is killed may leave half a line.
        let lines = trace.split_inclusive(|byte| *byte == b'\n');
        for line in lines.filter(|line| line.ends_with(b"\n")) {
            connection.take_in(serde_json::from_slice(line)?, sides);
            count += 1;
        }
        problems.extend(connection.problems);
        problems.extend(connection.awaited.into_values().flat_map(|request| request.problems));
    }
    ensure!(problems.is_empty(), "messages break the schema: {problems:#?}");
    Ok(count)
}

#[derive(Default)]
struct Connection {
    /// By whether the server sent the request, and its id.
    awaited: HashMap<(bool, Value), Request>,
    problems: Vec<String>,
}

struct Request {
    method: String,
    /// They count unless the server refuses the request, as it should.
    problems: Vec<String>,
}

impl Connection {
    fn take_in(&mut self, entry: Value, sides: Sides) {
        let (is_ours, message) = (entry["from"] == "dsh", &entry["message"]);
        let counts = is_ours || sides == Sides::Both;
        let check = |method: &str, part: &str| match counts {
            true => violations(method, part, &message[part]),
            false => Vec::new(),
        };
        if counts && message["jsonrpc"] != "2.0" {
            self.problems.push(format!("not JSON-RPC 2.0: {message}"));
        }
        match (message["method"].as_str(), message.get("id").cloned()) {
            (Some(method), None) => self.problems.extend(check(method, "params")),
            (Some(method), Some(id)) => {
                let mut problems = check(method, "params");
                if is_ours {
                    self.problems.append(&mut problems);
                }
                self.awaited.insert((is_ours, id), Request { method: method.to_owned(), problems });
            }
            (None, id) => {
                let request = id.and_then(|id| self.awaited.remove(&(!is_ours, id)));
                if let Some(request) = request.filter(|_| message["error"].is_null()) {
                    self.problems.extend(check(&request.method, "result"));
                    self.problems.extend(request.problems);
                }
            }
        }
    }
}
