//! Finds the patch layers of a profile.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Layer;
use crate::config_file::{parse_json, read_text, typed};
use crate::suggest;

/// Of the `dsh` field of a manifest.
pub const MANIFEST_VERSION: u64 = 1;

const MANIFEST: &str = "package.json";
const PATCH: &str = "cordis.patch.yml";

/// The `bundles/` and `profiles/` folders inside the binary.
pub trait Embedded: Send + Sync {
    fn file(&self, path: &str) -> Option<&'static [u8]>;
    fn profiles(&self) -> Vec<String>;
}

/// Where layers come from.
pub struct Sources<'a> {
    pub embedded: &'a dyn Embedded,
    /// The folder of the user's configuration.
    pub home: &'a Path,
    pub profile: &'a str,
}

#[derive(Deserialize)]
struct Manifest<T> {
    dsh: T,
}

#[derive(Deserialize)]
struct ProfileManifest {
    profile: Profile,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Profile {
    bundles: Vec<String>,
    /// For a profile that serves another dsh, whose home patch may be the very same file.
    #[serde(default)]
    skip_home_patch: bool,
}

#[derive(Deserialize)]
struct BundleManifest {
    bundle: Bundle,
}

#[derive(Deserialize)]
struct Bundle {
    patch: String,
}

impl Sources<'_> {
    /// The names of the profile's bundles, in order, with `base` first.
    pub fn bundles(&self) -> Result<Vec<String>> {
        let mut bundles = self.profile()?.bundles;
        bundles.retain(|name| name != "base");
        bundles.insert(0, "base".to_owned());
        Ok(bundles)
    }

    pub fn default_layers(&self) -> Result<Vec<Layer>> {
        self.bundles()?.iter().map(|name| self.bundle(name)).collect()
    }

    pub fn is_built_in(&self, bundle: &str) -> bool {
        self.embedded.file(&format!("bundles/{bundle}/{MANIFEST}")).is_some()
    }

    /// The files, beside any `--patch`, in which the user changes the profile.
    pub fn user_files(&self) -> [PathBuf; 3] {
        [
            self.profile_folder().join(MANIFEST),
            self.profile_folder().join(PATCH),
            self.home.join(PATCH),
        ]
    }

    /// The bundles, the profile's patch, the home patch, then each of `patches`.
    pub fn layers(&self, patches: &[PathBuf]) -> Result<Vec<Layer>> {
        let mut layers = self.default_layers()?;
        layers.extend(file_layer(&self.profile_folder().join(PATCH))?);
        if !self.profile()?.skip_home_patch {
            layers.extend(file_layer(&self.home.join(PATCH))?);
        }
        for path in patches {
            let missing = || format!("--patch {}: no such file", path.display());
            layers.push(file_layer(path)?.with_context(missing)?);
        }
        Ok(layers)
    }

    pub fn profile_folder(&self) -> PathBuf {
        self.home.join("profiles").join(self.profile)
    }

    fn profile(&self) -> Result<Profile> {
        let path = self.profile_folder().join(MANIFEST);
        Ok(manifest::<ProfileManifest>(&self.manifest_text()?, &path, "dsh.profile.bundles")?
            .profile)
    }

    /// The user's own manifest wins over the built-in one.
    pub fn manifest_text(&self) -> Result<String> {
        let path = self.profile_folder().join(MANIFEST);
        let built_in = || self.embedded_text(&format!("profiles/{}/{MANIFEST}", self.profile));
        let Some(text) = read_text(&path)?.or_else(built_in) else {
            let known = self.embedded.profiles();
            bail!(
                "there is no profile `{}`{}; use one of {}, or create {}",
                self.profile,
                suggest(self.profile, &known),
                known.join(", "),
                path.display()
            );
        };
        Ok(text)
    }

    /// A built-in bundle wins over one in the profile's `bundles` folder.
    fn bundle(&self, name: &str) -> Result<Layer> {
        let folder = self.profile_folder().join("bundles").join(name);
        let path = folder.join(MANIFEST);
        let patch_of = |text: &str| {
            anyhow::Ok(manifest::<BundleManifest>(text, &path, "dsh.bundle.patch")?.bundle.patch)
        };
        if let Some(text) = self.embedded_text(&format!("bundles/{name}/{MANIFEST}")) {
            let text = self.embedded_text(&format!("bundles/{name}/{}", patch_of(&text)?));
            return Ok(Layer {
                name: format!("bundle {name}"),
                text: text.context("a built-in patch is missing")?,
            });
        }
        let text = read_text(&path)?.with_context(|| {
            format!("profile `{}` lists the bundle `{name}`, but it is not built in and {} does not exist", self.profile, path.display())
        })?;
        let patch = folder.join(patch_of(&text)?);
        file_layer(&patch)?.with_context(|| format!("bundle `{name}` has no {}", patch.display()))
    }

    fn embedded_text(&self, path: &str) -> Option<String> {
        Some(String::from_utf8_lossy(self.embedded.file(path)?).into_owned())
    }
}

fn manifest<T: DeserializeOwned>(text: &str, path: &Path, field: &str) -> Result<T> {
    let parsed = parse_json(text).and_then(|value| {
        let version = &value["dsh"]["version"];
        ensure!(
            version.is_null() || *version == MANIFEST_VERSION,
            "this dsh reads `dsh.version` {MANIFEST_VERSION}, not {version}; update dsh"
        );
        typed::<Manifest<T>>(&value)
    });
    Ok(parsed.with_context(|| format!("{} must be JSON that sets `{field}`", path.display()))?.dsh)
}

fn file_layer(path: &Path) -> Result<Option<Layer>> {
    Ok(read_text(path)?.map(|text| Layer { name: path.display().to_string(), text }))
}
