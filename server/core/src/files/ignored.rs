//! Which ignore files count, for searches and snapshots alike.

use std::path::Path;

use ignore::WalkBuilder;

/// Folders that no search enters and no snapshot copies.
pub const VERSION_CONTROL: [&str; 4] = [".git", ".hg", ".jj", ".svn"];

/// The outermost folder whose ignore files count in `folder`, which lies in `workspace`: its
/// repository, or else the workspace. A repository that ignores the whole workspace, as one of
/// dotfiles does, has no say.
pub fn ignore_top<'a>(folder: &'a Path, workspace: &'a Path) -> &'a Path {
    let repository = folder.ancestors().find(|folder| is_repository(folder));
    repository
        .filter(|top| top.starts_with(workspace) || !is_wholly_ignored(top, workspace))
        .unwrap_or(workspace)
}

/// A walk that heeds the ignore files in and below `top`, and none above it.
pub fn walk_from(top: &Path) -> WalkBuilder {
    let mut builder = WalkBuilder::new(top);
    builder.hidden(false).parents(false).require_git(is_repository(top));
    builder
}

/// Whether `folder` is ignored, or whatever it holds is, as under a `.gitignore` of `*`.
pub fn is_wholly_ignored(top: &Path, folder: &Path) -> bool {
    let mut rules = walk_from(top).build_matchers().remove(0);
    folder.strip_prefix(top).is_ok_and(|below| {
        let entry = below.join("any name");
        [false, true].into_iter().all(|is_folder| rules.matched(&entry, is_folder).is_ignore())
    })
}

fn is_repository(folder: &Path) -> bool {
    [".git", ".jj"].iter().any(|name| folder.join(name).exists())
}
