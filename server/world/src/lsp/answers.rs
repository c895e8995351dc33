//! The many shapes in which LSP answers, reduced to one for each operation.

use anyhow::{Context as _, Result};
use dsh_core::files::path_of_uri;
use dsh_core::lsp::{Found, Operation, Symbol};
use dsh_protocol::editor::{Diagnostic, Position, Range};
use lsp_types::{
    DocumentSymbol, DocumentSymbolResponse, GotoDefinitionResponse, Hover, HoverContents,
    MarkedString,
};
use serde::de::DeserializeOwned;
use serde_json::Value;

pub(super) fn method(operation: Operation) -> &'static str {
    match operation {
        Operation::GoToDefinition => "textDocument/definition",
        Operation::FindReferences => "textDocument/references",
        Operation::GoToImplementation => "textDocument/implementation",
        Operation::Hover => "textDocument/hover",
        Operation::Symbols => "textDocument/documentSymbol",
        Operation::Diagnostics => "textDocument/diagnostic",
    }
}

pub(super) fn found(operation: Operation, result: Value) -> Result<Found> {
    Ok(match operation {
        Operation::Hover => Found::Hover(parse(result)?.map(hover).unwrap_or_default()),
        Operation::Symbols => Found::Symbols(parse(result)?.map(symbols).unwrap_or_default()),
        _ => {
            let targets = match parse(result)? {
                None => Vec::new(),
                Some(GotoDefinitionResponse::Scalar(one)) => vec![(one.uri, one.range)],
                Some(GotoDefinitionResponse::Array(all)) => {
                    all.into_iter().map(|each| (each.uri, each.range)).collect()
                }
                Some(GotoDefinitionResponse::Link(all)) => all
                    .into_iter()
                    .map(|each| (each.target_uri, each.target_selection_range))
                    .collect(),
            };
            let place = |uri: &str| path_of_uri(uri).unwrap_or_else(|| uri.into());
            let mut locations: Vec<_> = targets
                .iter()
                .map(|(uri, range)| (place(uri.as_str()), position(range.start)))
                .collect();
            locations.sort();
            locations.dedup();
            Found::Locations(locations)
        }
    })
}

pub(super) fn diagnostics(uri: &str, items: Value) -> Result<Vec<Diagnostic>> {
    let items: Vec<lsp_types::Diagnostic> = parse(items)?.unwrap_or_default();
    let convert = |item: lsp_types::Diagnostic| Diagnostic {
        uri: uri.to_owned(),
        range: Range { start: position(item.range.start), end: position(item.range.end) },
        severity: serde_json::json!(item.severity).as_u64().unwrap_or(1) as u8,
        message: item.message,
        source: item.source,
    };
    Ok(items.into_iter().map(convert).collect())
}

fn parse<T: DeserializeOwned>(result: Value) -> Result<Option<T>> {
    serde_json::from_value(result).context("the language server's answer is not valid LSP")
}

fn position(lsp_types::Position { line, character }: lsp_types::Position) -> Position {
    Position { line, character }
}

fn hover(hover: Hover) -> String {
    let text = |part| match part {
        MarkedString::String(text) => text,
        MarkedString::LanguageString(code) => code.value,
    };
    match hover.contents {
        HoverContents::Scalar(part) => text(part),
        HoverContents::Array(parts) => parts.into_iter().map(text).collect::<Vec<_>>().join("\n\n"),
        HoverContents::Markup(markup) => markup.value,
    }
}

fn symbols(response: DocumentSymbolResponse) -> Vec<Symbol> {
    let mut found = Vec::new();
    match response {
        DocumentSymbolResponse::Nested(tree) => flatten(tree, 0, &mut found),
        DocumentSymbolResponse::Flat(all) => {
            found.extend(
                all.into_iter().map(|each| symbol(each.name, each.kind, each.location.range, 0)),
            );
            found.sort_by_key(|symbol| symbol.position);
        }
    }
    found
}

fn flatten(mut siblings: Vec<DocumentSymbol>, depth: usize, found: &mut Vec<Symbol>) {
    siblings.sort_by_key(|each| each.range.start);
    for each in siblings {
        found.push(symbol(each.name, each.kind, each.selection_range, depth));
        flatten(each.children.unwrap_or_default(), depth + 1, found);
    }
}

fn symbol(
    name: String,
    kind: lsp_types::SymbolKind,
    range: lsp_types::Range,
    depth: usize,
) -> Symbol {
    Symbol {
        name,
        kind: format!("{kind:?}").to_lowercase(),
        position: position(range.start),
        depth,
    }
}
