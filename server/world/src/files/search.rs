//! Parallel, ignore-aware search of this machine's files.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::SystemTime;

use anyhow::Result;
use dsh_core::fail;
use dsh_core::files::{
    FileMatches, GlobQuery, Globbed, GrepQuery, Grepped, Walk, without_line_end,
};
use dsh_core::text::shorten;
use globset::{GlobBuilder, GlobMatcher};
use grep_matcher::Matcher;
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{BinaryDetection, Encoding, SearcherBuilder, sinks};
use ignore::{WalkBuilder, WalkState};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

const VERSION_CONTROL: [&str; 4] = [".git", ".hg", ".jj", ".svn"];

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
    let found = newest.into_inner().into_sorted_vec().into_iter();
    let (modified, paths) = found.map(|(Reverse(time), path)| (time, PathBuf::from(path))).unzip();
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
            let mut lines = Vec::new();
            let sink = sinks::Lossy(|number, line| {
                // The searcher breaks lines only at LF, and `read` at a lone CR too.
                let parts = without_line_end(line).split('\r').zip(number..);
                let is_whole = !without_line_end(line).contains('\r');
                let found = parts
                    .filter(|(part, _)| {
                        is_whole || matcher.is_match(part.as_bytes()).unwrap_or(false)
                    })
                    .map(|(part, number)| (number, around_match(matcher, part, query.line_bytes)));
                lines.extend(found.take(query.limit));
                Ok(count.fetch_add(1, Relaxed) < query.limit && !stop.is_cancelled())
            });
            // As in any grep, a file that cannot be read does not fail the search.
            match content {
                Content::Disk => _ = for_disk.search_path(matcher, path, sink),
                Content::Unsaved(text) => _ = for_text.search_slice(matcher, text.as_bytes(), sink),
                Content::Symlink => {}
            }
            if !lines.is_empty() {
                files.lock().push(FileMatches { path: path.to_owned(), lines });
            }
            count.load(Relaxed) <= query.limit
        }
    })?;
    let mut files = std::mem::take(&mut *files.lock());
    files.sort_unstable_by(|a, b| a.path.cmp(&b.path));
    Ok(Grepped { files, stopped: count.load(Relaxed) > query.limit })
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
    roots.dedup_by(|inner, outer| inner.starts_with(outer));
    let wanted = &|path: &Path| include.as_ref().is_none_or(|glob| glob.matches(path, &walk.roots));
    let unsaved: &HashMap<_, _> =
        &walk.unsaved.iter().map(|(path, text)| (path.as_os_str(), &**text)).collect();

    let mut visit = visitor();
    for (path, text) in &walk.unsaved {
        if roots.iter().any(|root| path.starts_with(root)) && wanted(path) && !path.exists() {
            visit(path, Content::Unsaved(text));
        }
    }

    let Some((first, others)) = roots.split_first() else { return Ok(()) };
    let mut builder = WalkBuilder::new(first);
    others.iter().for_each(|root| _ = builder.add(root));
    builder.hidden(false).require_git(false);
    builder.filter_entry(|entry| VERSION_CONTROL.iter().all(|name| entry.file_name() != *name));
    builder.build_parallel().run(|| {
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
    Ok(())
}

struct Include {
    glob: GlobMatcher,
    by_name: bool,
}

impl Include {
    fn new(pattern: &str) -> Result<Self> {
        let glob = GlobBuilder::new(pattern.trim_start_matches("./"))
            .literal_separator(true)
            .empty_alternates(true)
            .build()
            .map_err(|error| fail!("INVALID_ARGS", "{error}. A glob looks like src/**/*.rs."))?;
        Ok(Self { glob: glob.compile_matcher(), by_name: !pattern.contains('/') })
    }

    fn matches(&self, path: &Path, roots: &[PathBuf]) -> bool {
        if self.by_name {
            return path.file_name().is_some_and(|name| self.glob.is_match(name));
        }
        let mut below = roots.iter().filter_map(|root| path.strip_prefix(root).ok());
        below.any(|below| below.as_os_str().is_empty() || self.glob.is_match(below))
    }
}
