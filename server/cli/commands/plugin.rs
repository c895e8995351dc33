//! `dsh plugin`: the out-of-tree bundles of a profile.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};
use dsh_kernel::compose::MANIFEST_VERSION;
use dsh_kernel::config_file::{parse_json, read_json};
use serde_json::{Value, json};

use crate::Setup;

#[derive(clap::Subcommand)]
pub(crate) enum Action {
    /// Install a bundle from a folder or a git URL. Its programs will run outside the sandbox
    Add { source: String },
    /// Uninstall a bundle
    Remove { name: String },
    /// List the profile's bundles, in order
    List,
}

/// Needs no running tree, so it can remove a bundle that stops dsh from starting.
pub(crate) fn run(setup: &Setup, action: &Action) -> Result<String> {
    let sources = setup.sources();
    let (mut bundles, installed) = (sources.bundles()?, sources.profile_folder().join("bundles"));
    let name = match action {
        Action::List => {
            let line = |name: &String| match installed.join(name) {
                folder if folder.is_dir() => format!("{name}\t{}\n", folder.display()),
                _ => format!("{name}\tbuilt in\n"),
            };
            return Ok(bundles.iter().map(line).collect());
        }
        Action::Add { source } => return add(setup, source, bundles, &installed),
        Action::Remove { name } => name,
    };
    ensure!(
        bundles.contains(name) && is_plain(name) && installed.join(name).is_dir(),
        "the profile `{}` has no installed bundle `{name}`; see `dsh plugin list`",
        setup.profile
    );
    bundles.retain(|other| other != name);
    save(setup, &bundles)?;
    std::fs::remove_dir_all(installed.join(name))?;
    Ok(format!("Removed `{name}` from the profile `{}`.\n", setup.profile))
}

fn add(setup: &Setup, source: &str, mut bundles: Vec<String>, installed: &Path) -> Result<String> {
    std::fs::create_dir_all(installed)?;
    let staging = tempfile::tempdir_in(installed)?;
    let fetched = staging.path().join("new");
    fetch(source, &fetched)?;
    let name = name_of(&fetched).with_context(|| format!("{source} is not a bundle"))?;
    ensure!(
        !setup.sources().is_built_in(&name),
        "`{name}` is the name of a built-in bundle; rename it in its package.json"
    );

    // Adding again updates; the old copy stays aside until the new one is known to compose.
    let (target, old, listed) =
        (installed.join(&name), staging.path().join("old"), bundles.clone());
    let updates = std::fs::rename(&target, &old).is_ok();
    std::fs::rename(&fetched, &target)?;
    if !bundles.contains(&name) {
        bundles.push(name.clone());
    }
    save(setup, &bundles)?;
    if let Err(error) = setup.default_rows() {
        save(setup, &listed)?;
        std::fs::remove_dir_all(&target)?;
        if updates {
            std::fs::rename(&old, &target)?;
        }
        bail!("`{name}` is not installed: {error:#}");
    }
    Ok(format!(
        "{} `{name}` in the profile `{}`. Other profiles need a `--profile` of their own.\n",
        if updates { "Updated" } else { "Installed" },
        setup.profile
    ))
}

fn fetch(source: &str, target: &Path) -> Result<()> {
    let folder = Path::new(source);
    if folder.join("package.json").is_file() {
        ensure!(
            !target.starts_with(folder.canonicalize()?),
            "{source} holds dsh's own configuration; give the bundle a folder of its own"
        );
        return copy(folder, target);
    }
    let cloned = Command::new("git")
        .args(["clone", "--quiet", "--depth", "1", "--", source])
        .arg(target)
        .status();
    ensure!(
        cloned.context("cannot run git")?.success(),
        "{source} is neither a folder with a package.json nor a git repository"
    );
    Ok(())
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    std::fs::create_dir(to)?;
    for entry in std::fs::read_dir(from)? {
        let entry = entry?;
        let (source, target) = (entry.path(), to.join(entry.file_name()));
        match entry.file_type()? {
            #[cfg(unix)]
            kind if kind.is_symlink() => std::os::unix::fs::symlink(source.read_link()?, target)?,
            kind if kind.is_dir() && entry.file_name() == ".git" => {}
            kind if kind.is_dir() => copy(&source, &target)?,
            _ => {
                _ = std::fs::copy(&source, target)
                    .with_context(|| format!("cannot copy {}", source.display()))?
            }
        }
    }
    Ok(())
}

/// The package's name, without an npm scope.
fn name_of(folder: &Path) -> Result<String> {
    let manifest: Value =
        read_json(&folder.join("package.json"))?.context("it has no package.json")?;
    let name = manifest["name"]
        .as_str()
        .and_then(|name| name.rsplit('/').next())
        .filter(|name| is_plain(name));
    Ok(name
        .context("its package.json needs a `name` of letters, digits, `-`, `_` and `.`")?
        .to_owned())
}

fn is_plain(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character))
}

/// Other fields of the user's manifest stay; comments do not.
fn save(setup: &Setup, bundles: &[String]) -> Result<()> {
    let sources = setup.sources();
    let mut manifest = parse_json(&sources.manifest_text()?)?;
    manifest["dsh"]["version"] = MANIFEST_VERSION.into();
    manifest["dsh"]["profile"]["bundles"] = json!(bundles);
    let file = tempfile::NamedTempFile::new_in(sources.profile_folder())?;
    std::fs::write(&file, format!("{manifest:#}\n"))?;
    let path = sources.profile_folder().join("package.json");
    file.persist(path.canonicalize().unwrap_or(path))?;
    Ok(())
}
