//! Splits a shell command into the programs that it runs.

use tree_sitter::{Node, Parser};

const MAX_BYTES: usize = 16 * 1024;
const HARMLESS_REDIRECTS: [&str; 6] =
    ["2>&1", ">&2", "1>&2", ">/dev/null", "2>/dev/null", "&>/dev/null"];

/// The words of each simple command. `None` unless that is all that the script does: it holds no
/// expansion, substitution, assignment, redirection to a file or control structure.
pub(super) fn simple_commands(script: &str) -> Option<Vec<Vec<String>>> {
    // The grammar and bash disagree about escapes and unusual spaces.
    let is_odd = |character: char| {
        character == '\\'
            || ((character.is_whitespace() || character.is_control())
                && !matches!(character, ' ' | '\t' | '\n'))
    };
    if script.len() > MAX_BYTES || script.contains(is_odd) {
        return None;
    }
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let tree = parser.parse(script, None).filter(|tree| !tree.root_node().has_error())?;
    let (mut commands, mut unvisited) = (Vec::new(), vec![tree.root_node()]);
    while let Some(node) = unvisited.pop() {
        let text = &script[node.byte_range()];
        match node.kind() {
            "program" | "list" | "pipeline" | "redirected_statement" => {
                unvisited.extend(children(node).into_iter().rev());
            }
            "file_redirect" if HARMLESS_REDIRECTS.contains(&&*text.replace(' ', "")) => {}
            "command" if !text.contains('\n') => {
                let words = children(node).into_iter().map(|word| literal(word, script));
                commands.push(words.collect::<Option<_>>()?);
            }
            _ => return None,
        }
    }
    Some(commands)
}

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    node.named_children(&mut node.walk()).collect()
}

fn literal(word: Node<'_>, script: &str) -> Option<String> {
    let text = &script[word.byte_range()];
    let is_literal = match word.kind() {
        "raw_string" => true,
        "word" | "number" | "string" => !text.contains(['$', '`']),
        "command_name" | "concatenation" => {
            children(word).into_iter().all(|part| literal(part, script).is_some())
                && !text.contains(['$', '`'])
        }
        _ => false,
    };
    is_literal.then(|| text.to_owned())
}
