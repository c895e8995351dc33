//! Keys from the environment, then from the user's own file. Nothing is read from a project.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use dsh_core::credentials::Credentials;
use dsh_core::fail;
use dsh_core::launch::Home;
use dsh_kernel::{Context, NoConfig, Plugin, Service};
use parking_lot::Mutex;

use super::key_file::{KeyFile, is_name};
use super::redaction::{self, marker};

/// Anything shorter is a placeholder such as `none`, and masking it would garble ordinary text.
const MIN_SECRET_BYTES: usize = 8;

pub(super) struct LocalCredentials {
    file: KeyFile,
    /// The names that were asked for, and those in the environment that look like a key's.
    variables: Mutex<BTreeSet<String>>,
    /// Every key seen, with its name. A replaced key may still be valid, so it stays.
    seen: Mutex<BTreeSet<(String, String)>>,
}

impl Plugin for LocalCredentials {
    const NAME: &'static str = "credentials";
    const NEEDS: &'static [&'static str] = &[Home::KEY];
    const PROVIDES: &'static [&'static str] = &[<dyn Credentials>::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        let variables = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let credentials = Arc::new(Self {
            file: KeyFile::new(ctx.get::<Home>()?.data.join("credentials.yaml")),
            variables: Mutex::new(variables.filter(|name| name.ends_with("_API_KEY")).collect()),
            seen: Mutex::default(),
        });
        ctx.provide::<dyn Credentials>(credentials.clone())?;
        redaction::install(ctx, credentials)
    }
}

impl LocalCredentials {
    /// Names and keys, the longest key first, since one may contain another.
    fn secrets(&self) -> Vec<(String, String)> {
        let mut seen = self.seen.lock();
        let variables = self.variables.lock();
        seen.extend(variables.iter().filter_map(|name| Some((name.clone(), variable(name)?))));
        seen.extend(self.file.read().unwrap_or_default());
        let mut secrets: Vec<_> =
            seen.iter().filter(|(_, key)| key.len() >= MIN_SECRET_BYTES).cloned().collect();
        secrets.sort_by_key(|(_, key)| std::cmp::Reverse(key.len()));
        secrets
    }
}

impl Credentials for LocalCredentials {
    fn get(&self, name: &str) -> Result<Option<String>> {
        check_name(name)?;
        self.variables.lock().insert(name.to_owned());
        if let Some(key) = variable(name) {
            return Ok(Some(key));
        }
        self.file.ensure_private()?;
        let key = self.file.read()?.remove(name);
        self.seen.lock().extend(key.clone().map(|key| (name.to_owned(), key)));
        Ok(key)
    }

    fn set(&self, name: &str, value: &str) -> Result<()> {
        check_name(name)?;
        let key = value.trim();
        if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(fail!(
                "INVALID_CREDENTIAL",
                "a key is one word of printable ASCII; copy it again. Nothing was stored"
            ));
        }
        self.file.update(|keys| _ = keys.insert(name.to_owned(), key.to_owned()))
    }

    fn remove(&self, name: &str) -> Result<bool> {
        check_name(name)?;
        self.file.update(|keys| keys.remove(name).is_some())
    }

    fn names(&self) -> Vec<String> {
        let mut names = self.variables.lock().clone();
        names.extend(self.file.read().unwrap_or_default().into_keys());
        names.into_iter().collect()
    }

    fn redact(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for (name, key) in self.secrets() {
            if text.contains(&key) {
                text = text.replace(&key, &marker(&name));
            }
        }
        text
    }

    fn path(&self) -> PathBuf {
        self.file.path.clone()
    }
}

fn variable(name: &str) -> Option<String> {
    Some(std::env::var(name).ok()?.trim().to_owned()).filter(|key| !key.is_empty())
}

/// A wrong name is often the key itself, so the error does not repeat it.
fn check_name(name: &str) -> Result<()> {
    match is_name(name) {
        true => Ok(()),
        false => Err(fail!(
            "INVALID_CREDENTIAL",
            "expected the name of a key, such as DEEPSEEK_API_KEY, and not the key itself"
        )),
    }
}
