//! Parallel, ignore-aware search of this machine's files.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::SystemTime;

use anyhow::Result;
use dsh_core::fail;
use dsh_core::files::{
    FileMatches, GlobQuery, Globbed, GrepQuery, Grepped, VERSION_CONTROL, Walk, count_line_ends,
    ignore_top, is_wholly_ignored, walk_from, without_line_end,
};
use dsh_core::text::shorten;
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Encoding, Searcher, SearcherBuilder, Sink, sinks};
use ignore::{WalkBuilder, WalkState};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::include::Include;

/// Where a visited file's content is.
#[derive(Clone, Copy)]
enum Content<'a> {
    Disk,
    Symlink,
    Unsaved(&'a str),
}

pub(super) fn glob(query: &GlobQuery, stop: &CancellationToken) -> Result<Globbed> {
    let (total, newest) = (AtomicUsize::new(0), Mutex::new(BinaryHeap::new()));
    walk(&query.walk, stop, || {
        |path: &Path, content: Content| {
            let modified = match content {
                _ if !query.newest_first => None,
                Content::Unsaved(_) => Some(SystemTime::now()),
                _ => path.metadata().and_then(|metadata| metadata.modified()).ok(),
            };
            let (entry, mut newest) =
                ((Reverse(modified), path.as_os_str().to_owned()), newest.lock());
            newest.push(entry);
            if newest.len() > query.limit {
                newest.pop();
            }
            total.fetch_add(1, Relaxed) < query.limit || query.newest_first
        }
    })?;
    let mut found = newest.into_inner().into_vec();
    found.sort_unstable();
    let (modified, paths) =
        found.into_iter().map(|(Reverse(time), path)| (time, PathBuf::from(path))).unzip();
    Ok(Globbed { paths, modified, total: total.into_inner() })
}

pub(super) fn grep(query: &GrepQuery, stop: &CancellationToken) -> Result<Grepped> {
    let matcher = &matcher_for(&query.pattern)?;
    let encoding = query.encoding.as_deref().map(Encoding::new).transpose()?;
    let (count, files) = (&AtomicUsize::new(0), &Mutex::new(Vec::new()));
    walk(&query.walk, stop, || {
        let mut builder = SearcherBuilder::new();
        let mut for_text = builder.build();
        builder.binary_detection(BinaryDetection::quit(0)).encoding(encoding.clone());
        let mut for_disk = builder.build();
        move |path: &Path, content: Content| {
            let searcher =
                if matches!(content, Content::Disk) { &mut for_disk } else { &mut for_text };
            let mut found_at = Vec::new();
            let sink = sinks::Lossy(|number, line| {
                // The searcher breaks lines only at LF, and `read` at a lone CR too.
                let parts = without_line_end(line).split('\r').zip(0..);
                let is_whole = !without_line_end(line).contains('\r');
                let found = parts
                    .filter(|(part, _)| {
                        is_whole || matcher.is_match(part.as_bytes()).unwrap_or(false)
                    })
                    .map(|(part, index)| {
                        (number, index, around_match(matcher, part, query.line_bytes))
                    });
                found_at.extend(found.take(query.limit));
                Ok(count.fetch_add(1, Relaxed) < query.limit && !stop.is_cancelled())
            });
            let has_returns = search(searcher, matcher, path, content, sink);
            if let Some(&(last, ..)) = found_at.last() {
                let returns = if has_returns {
                    lone_returns(searcher, path, content, last)
                } else {
                    Vec::new()
                };
                let renumber = |(number, index, text): (u64, u64, String)| {
                    let earlier = &returns[..returns.partition_point(|(line, _)| *line < number)];
                    (number + index + earlier.last().map_or(0, |(_, count)| *count), text)
                };
                let lines = found_at.into_iter().map(renumber).collect();
                files.lock().push(FileMatches { path: path.to_owned(), lines });
            }
            count.load(Relaxed) <= query.limit
        }
    })?;
    let mut files = std::mem::take(&mut *files.lock());
    files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(Grepped { files, stopped: count.load(Relaxed) > query.limit })
}

/// Returns whether a CR went by. As in any grep, a file that cannot be read is passed over.
fn search(
    searcher: &mut Searcher,
    matcher: &RegexMatcher,
    path: &Path,
    content: Content,
    sink: impl Sink,
) -> bool {
    match content {
        Content::Disk => File::open(path).is_ok_and(|file| {
            let mut reader = NotingReturns { file, has_returns: false };
            searcher.search_reader(matcher, &mut reader, sink).ok();
            reader.has_returns
        }),
        Content::Unsaved(text) => {
            searcher.search_slice(matcher, text.as_bytes(), sink).ok();
            text.contains('\r')
        }
        Content::Symlink => false,
    }
}

struct NotingReturns {
    file: File,
    has_returns: bool,
}

impl Read for NotingReturns {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = self.file.read(buffer)?;
        self.has_returns = self.has_returns || memchr::memchr(b'\r', &buffer[..length]).is_some();
        Ok(length)
    }
}

/// The searcher's lines up to `last` that hold a lone CR, each with how many there are by its end.
fn lone_returns(
    searcher: &mut Searcher,
    path: &Path,
    content: Content,
    last: u64,
) -> Vec<(u64, u64)> {
    static LONE_RETURN: LazyLock<RegexMatcher> = LazyLock::new(|| {
        let matcher = RegexMatcherBuilder::new().line_terminator(Some(b'\n')).build(r"\r(?-u:.)");
        matcher.expect("the pattern is valid")
    });
    let (mut lines, mut count) = (Vec::new(), 0);
    let sink = sinks::Lossy(|number, line| {
        count += count_line_ends(line).saturating_sub(1) as u64;
        lines.push((number, count));
        Ok(number < last)
    });
    search(searcher, &LONE_RETURN, path, content, sink);
    lines
}

fn around_match(matcher: &RegexMatcher, line: &str, bytes: usize) -> String {
    let found =
        (line.len() > bytes).then(|| matcher.find(line.as_bytes()).ok()).flatten().flatten();
    match line.floor_char_boundary(found.map_or(0, |found| found.start().saturating_sub(bytes / 4)))
    {
        0 => shorten(line, bytes).into(),
        start => format!("…{}", shorten(&line[start..], bytes)),
    }
}

fn matcher_for(pattern: &str) -> Result<RegexMatcher> {
    let mut builder = RegexMatcherBuilder::new();
    // `crlf` lets `$` match before CRLF; lines are still found by their LF.
    builder.multi_line(true).crlf(true).line_terminator(Some(b'\n'));
    builder.build(pattern).map_err(|error| {
        fail!(
            "INVALID_ARGS",
            "the pattern is not a valid regular expression for one line: {error}\nPut a backslash before ( [ {{ and other punctuation to match it as text."
        )
    })
}

/// Gives each file to one of the threads' visitors, until one returns false.
fn walk<V>(walk: &Walk, stop: &CancellationToken, visitor: impl Fn() -> V) -> Result<()>
where
    V: FnMut(&Path, Content) -> bool + Send,
{
    let include = &walk.include.as_deref().map(Include::new).transpose()?;
    let mut roots: Vec<&PathBuf> = walk.roots.iter().collect();
    roots.sort();
    roots.dedup();
    let all = roots.clone();
    roots.retain(|inner| {
        let mut outer = all.iter().filter(|outer| *outer != inner && inner.starts_with(outer));
        outer.all(|outer| is_wholly_ignored(ignore_top(outer, outer), inner))
    });
    let wanted = &|path: &Path| include.as_ref().is_none_or(|glob| glob.matches(path, &walk.roots));
    let unsaved: &HashMap<_, _> =
        &walk.unsaved.iter().map(|(path, text)| (path.as_os_str(), &**text)).collect();

    let mut visit = visitor();
    for (path, text) in &walk.unsaved {
        if roots.iter().any(|root| path.starts_with(root)) && wanted(path) && !path.exists() {
            visit(path, Content::Unsaved(text));
        }
    }

    for root in roots {
        walker(root, &walk.workspace).build_parallel().run(|| {
            // A child token has its own lock, so the threads do not contend for one.
            let (mut visit, stop) = (visitor(), stop.child_token());
            Box::new(move |entry| {
                let Ok(entry) = entry else { return WalkState::Continue };
                let path = entry.path();
                let content = match entry.file_type() {
                    _ if stop.is_cancelled() => return WalkState::Quit,
                    Some(kind) if kind.is_symlink() => Content::Symlink,
                    Some(kind) if kind.is_file() => unsaved
                        .get(path.as_os_str())
                        .map_or(Content::Disk, |text| Content::Unsaved(text)),
                    _ => return WalkState::Continue,
                };
                if !wanted(path) || visit(path, content) {
                    WalkState::Continue
                } else {
                    WalkState::Quit
                }
            })
        });
    }
    Ok(())
}

/// Starts where the ignore files start to count, and goes straight down to `root`. Whoever names
/// something that is ignored wants all of it.
fn walker(root: &Path, workspace: &[PathBuf]) -> WalkBuilder {
    let holder = workspace.iter().filter(|folder| root.starts_with(folder)).max();
    let top = ignore_top(root, holder.map_or(root, PathBuf::as_path));
    let heeds_rules = root.is_dir()
        && (holder.is_some_and(|holder| holder == root) || !is_wholly_ignored(top, root));
    let start = if heeds_rules { top } else { root };
    let mut builder = walk_from(start);
    if !heeds_rules {
        builder.standard_filters(false);
    }
    let (depth, root) = (root.iter().count() - start.iter().count(), root.to_owned());
    builder.filter_entry(move |entry| match entry.depth() > depth {
        true => VERSION_CONTROL.iter().all(|name| entry.file_name() != *name),
        false => root.starts_with(entry.path()),
    });
    builder
}
