//! A response's body as text for the model.

use anyhow::{Context as _, Result};
use dsh_core::fail;
use encoding_rs::{Encoding, UTF_8};
use htmd::HtmlToMarkdown;
use htmd::options::{BulletListMarker, NestingDepthLimit, Options};

/// Conversion recurses, so this bounds its stack.
const MAX_DEPTH: usize = 128;
const UNREAD_TAGS: &[&str] = &["head", "script", "style", "template", "svg", "iframe", "nav"];

/// HTML becomes Markdown, and other text stays as it is.
pub(super) fn text_of(content_type: &str, body: &[u8]) -> Result<String> {
    let content_type = content_type.to_ascii_lowercase();
    let mut parts = content_type.split(';').map(str::trim);
    let kind = parts.next().unwrap_or_default();
    let label = parts.find_map(|part| part.strip_prefix("charset=")).unwrap_or_default();
    let encoding = Encoding::for_label(label.trim_matches('"').as_bytes()).unwrap_or(UTF_8);
    let (text, _, _) = encoding.decode(body);
    if kind == "application/pdf" || text.contains('\0') {
        return Err(fail!(
            "WEB_NOT_TEXT",
            "it is not text but `{kind}`; look for an HTML version."
        ));
    }
    if !matches!(kind, "text/html" | "application/xhtml+xml") {
        return Ok(text.into_owned());
    }
    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        pad_table_cells: false,
        bare_pre_as_code_block: true,
        nesting_depth_limit: NestingDepthLimit::Error(MAX_DEPTH),
        ..Options::default()
    };
    let converter =
        HtmlToMarkdown::builder().options(options).skip_tags(UNREAD_TAGS.into()).build();
    let too_deep = || format!("the page nests elements over the limit of {MAX_DEPTH} deep");
    converter.convert(&*text).with_context(too_deep)
}
