//! Shortening and quoting text.

use std::borrow::Cow;

const ESCAPED: &[char] = &['\\', '`', '*', '[', '<'];

/// At most `max_bytes` of `text` and an ellipsis.
pub fn shorten(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return text.into();
    }
    format!("{}…", &text[..text.floor_char_boundary(max_bytes)]).into()
}

/// The first `head` and last `tail` bytes, around a line that says how much is left out.
pub fn head_and_tail(text: &str, head: usize, tail: usize) -> Cow<'_, str> {
    if text.len() <= head + tail {
        return text.into();
    }
    let (end, start) = (text.floor_char_boundary(head), text.ceil_char_boundary(text.len() - tail));
    format!("{}\n[… {} bytes left out …]\n{}", &text[..end], start - end, &text[start..]).into()
}

/// A Markdown code block that `text` cannot break out of.
pub fn code_block(language: &str, text: &str) -> String {
    let fence = "`".repeat(longest_backtick_run(text).max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end_matches('\n'))
}

/// Markdown inline code that `text` cannot break out of.
pub fn code_span(text: &str) -> String {
    let run = longest_backtick_run(text);
    let (ticks, pad) = ("`".repeat(run + 1), if run > 0 { " " } else { "" });
    format!("{ticks}{pad}{}{pad}{ticks}", text.replace(['\n', '\r'], " "))
}

fn longest_backtick_run(text: &str) -> usize {
    text.split(|character| character != '`').map(str::len).max().unwrap_or(0)
}

/// Markdown that shows `text` as it stands: no links, images or HTML. Code spans stay.
pub fn markdown_text(text: &str) -> String {
    let has_plain_spans =
        text.matches('`').count().is_multiple_of(2) && !text.contains("``") && !text.contains('\n');
    let (mut escaped, mut in_span) = (String::new(), false);
    for character in text.chars() {
        if character == '`' && has_plain_spans {
            in_span = !in_span;
        } else if !in_span && ESCAPED.contains(&character) {
            escaped.push('\\');
        }
        escaped.push(character);
    }
    escaped
}

/// Undoes [`markdown_text`], for a terminal.
pub fn plain_text(markdown: &str) -> String {
    let mut characters = markdown.chars().peekable();
    let mut next = || {
        let character = characters.next()?;
        let escaped = characters.next_if(|next| character == '\\' && ESCAPED.contains(next));
        Some(escaped.unwrap_or(character))
    };
    std::iter::from_fn(&mut next).collect()
}

/// Without the control characters by which text from models and files could steer a terminal.
pub fn printable(text: &str) -> String {
    text.replace(|character: char| character.is_control() && !"\n\t".contains(character), "")
}

/// A program's output as a terminal would leave it: no escape codes, and of a line that was drawn
/// again and again, its last form.
pub fn terminal_text(output: &str) -> Cow<'_, str> {
    if !output.contains(['\x1b', '\r']) {
        return output.into();
    }
    let plain = anstream::adapter::strip_str(output).to_string();
    let lines = plain.split('\n').map(|line| line.rsplit('\r').find(|part| !part.is_empty()));
    Vec::from_iter(lines.map(Option::unwrap_or_default)).join("\n").into()
}

/// The start of `text` in at most `max_bytes`, with nothing that a terminal or picker would act on.
pub fn one_line(text: &str, max_bytes: usize) -> String {
    let words = text.split(|character: char| character.is_whitespace() || character.is_control());
    let mut line = String::new();
    for word in words.filter(|word| !word.is_empty()) {
        line.extend([if line.is_empty() { "" } else { " " }, word]);
        if line.len() > max_bytes {
            return shorten(&line, max_bytes.saturating_sub('…'.len_utf8())).into_owned();
        }
    }
    line
}
