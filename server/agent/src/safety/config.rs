//! The lists that the policy starts from, and the settings that add to them.

use std::path::PathBuf;

use dsh_core::safety::Mode;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(super) struct Config {
    /// The preset of a session that has not chosen one.
    pub(super) mode: Mode,
    /// Whether confined commands may use the network.
    pub(super) network: bool,
    /// Further folders that `workspace-write` may write to: absolute, or starting with `~/`.
    pub(super) writable: Vec<PathBuf>,
    /// Unix sockets that confined commands may connect to.
    pub(super) sockets: Vec<PathBuf>,
    /// Further secret files: globs, or paths that start with `/` or `~/`. `!` makes an exception.
    secrets: Vec<String>,
    /// Further paths in a workspace root that need approval to write. `!` takes one off the list.
    protected: Vec<String>,
}

const SECRET_FILES: &str = "
    .env .env.* *.env .envrc .dev.vars .env[_-]* *.env~ .envrc~ #.env*#
    *.pem *.key *.p12 *.pfx *.ppk *.jks *.kdbx
    id_rsa id_rsa[_.-]* id_dsa id_ecdsa id_ecdsa[_.-]* id_ed25519 id_ed25519[_.-]*
    .netrc .git-credentials .pgpass .pypirc .credentials.yaml .credentials.json
    .ssh/ .gnupg/ .aws/credentials proc/**/environ
    !*.{example,sample,template,tmpl,dist,defaults,schema,pub,d.ts} !{example,sample,template}.env
    !.env[_-]{example,sample,template} !.env[._-]{example,sample,template}~
    !{example,sample,template}.env~ !#.env[._-]{example,sample,template}#
    !.env.{test,testing} !{ca,*cert,*chain,*bundle,*public,*pub}.pem
    !{test,tests,testdata,fixtures,__fixtures__}/**/*.{pem,key,p12,pfx,jks}
    !node_modules/ !site-packages/";

/// In the home folder.
const SECRET_STORES: &str = "
    .ssh .gnupg .aws .azure .kube .oci .password-store .pki .mozilla .dsh .codex .claude.json
    .netrc .git-credentials .pgpass .my.cnf .npmrc .pypirc .vault-token .Xauthority
    .bash_history .zsh_history .docker/config.json .cargo/credentials .cargo/credentials.toml
    .gem/credentials .terraform.d/credentials.tfrc.json .cache/huggingface/token
    .claude/.credentials.json .config/gh .config/glab-cli .config/gcloud .config/git/credentials
    .config/github-copilot .config/op .config/rclone .config/sops .config/chromium
    .config/google-chrome .local/share/keyrings .local/share/opencode/auth.json .local/share/dsh
    Library/Keychains Library/Cookies";

const SYSTEM_SECRETS: &str = "/etc/shadow /etc/gshadow /etc/ssl/private /etc/ssh/ssh_host_rsa_key
    /etc/ssh/ssh_host_ecdsa_key /etc/ssh/ssh_host_ed25519_key /run/secrets";

/// What editors, agents and git run by themselves. Git's own folder is known to the sandbox.
const RUNS_CODE: &str = ".dsh .vscode .idea .zed .nvim.lua .nvimrc .exrc .lazy.lua .devcontainer
    .husky .githooks .pre-commit-config.yaml .mcp.json .claude .codex .cursor";

/// Fetching a package writes here.
pub(super) const PACKAGE_CACHES: &str = "~/.cargo/registry ~/.cargo/git ~/.npm ~/.cache/pip
    ~/.cache/uv ~/.cache/pypoetry ~/.cache/yarn ~/.cache/pnpm ~/.cache/go-build ~/go/pkg
    ~/.local/share/pnpm/store ~/.yarn/berry ~/.bun/install/cache ~/.m2/repository ~/.gradle/caches";

impl Config {
    pub(super) fn secret_patterns(&self) -> Vec<String> {
        let stores = SECRET_STORES.split_whitespace().map(|store| format!("~/{store}"));
        let others = [SECRET_FILES, SYSTEM_SECRETS].into_iter().flat_map(str::split_whitespace);
        others.map(String::from).chain(stores).chain(self.secrets.clone()).collect()
    }

    pub(super) fn protected_paths(&self) -> Vec<PathBuf> {
        let all = RUNS_CODE.split_whitespace().chain(self.protected.iter().map(String::as_str));
        all.filter(|name| !name.starts_with('!') && !self.is_lifted(name))
            .map(PathBuf::from)
            .collect()
    }

    pub(super) fn opens_hooks(&self) -> bool {
        self.is_lifted(".git/hooks")
    }

    fn is_lifted(&self, name: &str) -> bool {
        self.protected.iter().any(|each| each.strip_prefix('!') == Some(name))
    }

    /// Fails on what would otherwise fail, or be ignored, at the first command.
    pub(super) fn check(&self) -> anyhow::Result<()> {
        for path in self.writable.iter().chain(&self.sockets) {
            let is_rooted = path.has_root() || path.starts_with("~");
            anyhow::ensure!(is_rooted, "`{}` must start with `/` or `~/`", path.display());
        }
        if !self.secrets.is_empty() {
            dsh_core::safety::SecretPaths::new(&self.secrets, None)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use dsh_core::safety::SecretPaths;

    use super::*;

    #[test]
    fn real_secrets_are_told_from_examples() -> anyhow::Result<()> {
        let secrets =
            ["!.env.local", "vault/", "{a/b,c}.txt", "d/**", "!~/.kube"].map(String::from).into();
        let config = Config { secrets, ..Config::default() };
        let paths = SecretPaths::new(&config.secret_patterns(), Some(Path::new("/home/u")))?;
        let root = PathBuf::from("/home/u/tests/app");
        let roots = std::slice::from_ref(&root);
        let is_secret = |path: &str| paths.matches(&root.join(path), roots);
        let secret = ".env api/.ENV.production deploy.pem tests/.env id_ed25519 vault/a/b.txt
            .env~ .envrc~ prod.env~ #.env# #.env.local# .env_prod .env-prod
            x/a/b.txt c.txt d/e/f
            /home/u/.ssh /home/u/.npmrc /srv/remote-home/.aws/config /proc/1/environ";
        for path in secret.split_whitespace() {
            assert!(is_secret(path), "{path}");
            let file = root.join(path);
            let is_found = file.file_name().is_some_and(|name| paths.suspects(name))
                || file.parent().is_some_and(|up| paths.covers_folder(up, roots));
            assert!(is_found, "a scan would pass over {path}");
        }
        let open =
            ".env.example .env.local .env/bin/python env.rs id_ed25519.pub .npmrc b.txt environ
            .env_example .env-sample .env.template~ #.env.example# example.env~
            tests/tls/server.key node_modules/a/test.pem /etc/ssl/cert.pem /home/u/.kube/config";
        for path in open.split_whitespace() {
            assert!(!is_secret(path), "{path}");
        }
        Ok(())
    }
}
