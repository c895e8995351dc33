//! A terminal's output as the lines that a person would see: escapes applied, wrapped rows joined.

use std::collections::VecDeque;
use std::num::NonZeroU16;
use std::ops::Range;

use dsh_core::process::Size;
use vt100::capture::{BasicFormattedCaptureState, RowContents, basic_formatted_to_plain};

pub(super) const SIZE: Size = Size { columns: 160, rows: 40 };
const MAX_SCROLLBACK_LINES: usize = 10_000;
const MAX_SCROLLBACK_BYTES: usize = 4 << 20;
/// A longer line is broken, so that any line fits in a result.
const MAX_LINE_BYTES: usize = 16_000;
const MAX_RESULT_BYTES: usize = 64_000;
const PROMPT_ENDS: [char; 9] = ['>', ':', '$', '#', '%', '?', ')', ']', '❯'];

/// Lines are numbered from 0 since the terminal opened.
pub(super) struct Screen {
    parser: vt100::Parser<Events>,
    /// The visible lines as they were last taken, up to the cursor's, and the first one's number.
    taken: (usize, Vec<String>),
    /// Bytes and line feeds since the last input.
    heard: (usize, usize),
}

#[derive(Default)]
struct Events {
    scrollback: VecDeque<String>,
    scrollback_bytes: usize,
    dropped: usize,
    /// The start of a wrapped line, whose rest is still on the screen.
    unfinished: String,
    /// What the shell's prompt reported since the last input.
    exit_code: Option<i32>,
    replies: String,
}

impl Screen {
    pub(super) fn new() -> Self {
        let size = |cells| NonZeroU16::new(cells).unwrap_or(NonZeroU16::MIN);
        let (rows, columns) = (size(SIZE.rows), size(SIZE.columns));
        let parser = vt100::Parser::new_with_callbacks(rows, columns, 0, Events::default());
        Self { parser, taken: Default::default(), heard: (0, 0) }
    }

    /// Returns the answers to the program's queries, which it may be waiting for.
    pub(super) fn feed(&mut self, bytes: &[u8]) -> String {
        self.parser.process(bytes);
        self.heard.0 += bytes.len();
        self.heard.1 += memchr::memchr_iter(b'\n', bytes).count();
        std::mem::take(&mut self.parser.callbacks_mut().replies)
    }

    /// Input is about to be sent, so the prompt that shows now is an old one.
    pub(super) fn expect_response(&mut self) {
        self.heard = (0, 0);
        self.parser.callbacks_mut().exit_code = None;
    }

    /// Whether the program has got through this many lines of input, going by their echo.
    pub(super) fn has_echoed(&self, lines: usize) -> bool {
        self.heard.0 > 0 && (self.heard.1 >= lines || self.parser.screen().alternate_screen())
    }

    pub(super) fn exit_code(&self) -> Option<i32> {
        self.parser.callbacks().exit_code
    }

    pub(super) fn takes_paste(&self) -> bool {
        self.parser.screen().bracketed_paste()
    }

    pub(super) fn looks_like_prompt(&self) -> bool {
        let screen = self.parser.screen();
        let (row, column) = screen.cursor_position();
        let before_cursor = screen.contents_between(row, 0, row, column);
        screen.alternate_screen() || before_cursor.trim_end().ends_with(PROMPT_ENDS)
    }

    /// What is new or redrawn since the last call, from the line that the cursor was on.
    pub(super) fn take_unread(&mut self) -> String {
        if self.parser.screen().alternate_screen() {
            return self.parser.screen().contents();
        }
        let (mut visible, cursor) = self.visible();
        let (start, taken) = &self.taken;
        let unchanged = |(number, line): &(usize, &String)| {
            self.line(*number, &visible).is_none_or(|now| now == *line)
        };
        let unread = start + (*start..).zip(taken).take_while(unchanged).count();
        let end = self.scrolled() + visible.len();
        let text = self.text(unread.min(self.scrolled() + cursor)..end, &visible);
        visible.truncate(cursor);
        self.taken = (self.scrolled(), visible);
        text
    }

    /// The number of the line that the cursor is on.
    pub(super) fn cursor_line(&self) -> usize {
        self.scrolled() + self.visible().1
    }

    pub(super) fn lines(&self, numbers: Range<usize>) -> String {
        self.text(numbers, &self.visible().0)
    }

    pub(super) fn tail(&self, offset: usize, count: usize) -> String {
        let (visible, _) = self.visible();
        let end = (self.scrolled() + visible.len()).saturating_sub(offset);
        self.text(end.saturating_sub(count)..end, &visible)
    }

    fn scrolled(&self) -> usize {
        self.parser.callbacks().dropped + self.parser.callbacks().scrollback.len()
    }

    /// The lines on the screen, and which of them has the cursor.
    fn visible(&self) -> (Vec<String>, usize) {
        let screen = self.parser.screen();
        let (mut lines, mut cursor) = (Vec::new(), 0);
        let mut line = self.parser.callbacks().unfinished.clone();
        for (row, text) in (0..).zip(screen.rows(0, SIZE.columns)) {
            if row == screen.cursor_position().0 {
                cursor = lines.len();
            }
            line += &text;
            if !screen.row_wrapped(row) || row + 1 == SIZE.rows {
                lines.push(std::mem::take(&mut line));
            }
        }
        lines
            .truncate(lines.iter().rposition(|line| !line.is_empty()).unwrap_or(0).max(cursor) + 1);
        (lines, cursor)
    }

    fn line<'a>(&'a self, number: usize, visible: &'a [String]) -> Option<&'a str> {
        let Events { scrollback, dropped, .. } = self.parser.callbacks();
        let index = number.checked_sub(*dropped)?;
        let line = scrollback.get(index).or_else(|| visible.get(index - scrollback.len()));
        Some(line.map_or("", String::as_str))
    }

    /// The newest of these lines that fit in a result.
    fn text(&self, numbers: Range<usize>, visible: &[String]) -> String {
        let mut bytes = 0;
        let newest_first = numbers.clone().rev().map_while(|number| {
            let line = self.line(number, visible)?.trim_end();
            bytes += line.len() + 1;
            (bytes <= MAX_RESULT_BYTES).then_some(line)
        });
        let mut lines: Vec<_> = newest_first.collect();
        let left_out = numbers.len() - lines.len();
        let note = format!("[… {left_out} earlier lines left out …]");
        lines.extend((left_out > 0).then_some(note.as_str()));
        lines.reverse();
        lines.join("\n")
    }
}

impl vt100::Callbacks for Events {
    fn on_scroll(&mut self, row: RowContents<'_>, alternate_screen: bool) {
        if alternate_screen {
            return;
        }
        // A row tells whether it wraps only by the separator that it leaves for the next one.
        let (mut twice, mut state) = (String::new(), BasicFormattedCaptureState::new());
        row.write_formatted_basic(&mut twice, &mut state).ok();
        let length = twice.len();
        row.write_formatted_basic(&mut twice, &mut state).ok();
        self.unfinished.extend(basic_formatted_to_plain(&twice[..length]));
        if !twice[length..].starts_with('\n') && self.unfinished.len() < MAX_LINE_BYTES {
            return;
        }
        self.scrollback_bytes += self.unfinished.len();
        self.scrollback.push_back(std::mem::take(&mut self.unfinished));
        while self.scrollback.len() > MAX_SCROLLBACK_LINES
            || self.scrollback_bytes > MAX_SCROLLBACK_BYTES
        {
            self.scrollback_bytes -= self.scrollback.pop_front().map_or(0, |line| line.len());
            self.dropped += 1;
        }
    }

    fn unhandled_osc(&mut self, _: &mut vt100::Screen, params: &[&[u8]]) {
        if let [b"133", b"D", code] = params {
            self.exit_code = str::from_utf8(code).ok().and_then(|code| code.parse().ok());
        }
    }

    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        _: Option<u8>,
        params: &[&[u16]],
        action: char,
    ) {
        let (row, column) = screen.cursor_position();
        match (prefix, params, action) {
            (None, [[6]], 'n') => self.replies += &format!("\x1b[{};{}R", row + 1, column + 1),
            (None, _, 'c') => self.replies += "\x1b[?1;2c",
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(output: &str) -> Screen {
        let mut screen = Screen::new();
        // One byte at a time splits every character and every escape.
        output.bytes().for_each(|byte| _ = screen.feed(&[byte]));
        screen
    }

    #[test]
    fn colours_and_redrawn_progress_become_plain_lines() {
        let mut screen = shown("\x1b[31m猫\x1b[m\r\n10%\r100%\r\n$ ");
        assert_eq!(screen.take_unread(), "猫\n100%\n$");
        screen.feed(b"ls\r\na\r\n$ ");
        assert_eq!(screen.take_unread(), "$ ls\na\n$");
    }

    #[test]
    fn a_wrapped_line_is_whole_on_screen_and_in_scrollback() {
        let long = "word ".repeat(100) + "end";
        for below in [0, 38, 60] {
            let text = shown(&format!("{long}\r\n{}", "x\r\n".repeat(below))).take_unread();
            assert_eq!(text.lines().next(), Some(&*long), "{below} lines below");
        }
    }

    #[test]
    fn what_replaces_a_cleared_screen_is_unread() {
        let mut screen = shown("a\r\nb\r\n$ ");
        screen.take_unread();
        screen.feed(b"\x1b[H\x1b[2J1\r\n2\r\n3\r\n4");
        assert_eq!(screen.take_unread(), "1\n2\n3\n4");
    }

    #[test]
    fn scrollback_is_bounded_and_says_what_it_lost() {
        let mut screen = Screen::new();
        (0..11_000).for_each(|number| _ = screen.feed(format!("{number}\r\n").as_bytes()));
        assert_eq!(screen.tail(2, 2), "10997\n10998");
        assert!(screen.take_unread().starts_with("[… 961 earlier lines left out …]\n961\n"));
    }

    #[test]
    fn a_cursor_query_is_answered() {
        assert_eq!(shown("ab").feed(b"\x1b[6n"), "\x1b[1;3R");
    }
}
