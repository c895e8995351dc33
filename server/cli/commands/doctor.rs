//! `dsh doctor`. It sends nothing to a model.

use anyhow::{Result, bail};
use dsh_core::credentials::Credentials;
use dsh_core::files::Disk;
use dsh_core::launch::Home;
use dsh_core::llm::Llm;
use dsh_core::lsp::Lsp;
use dsh_core::process::{Spawn, Stdio, Subprocess};
use dsh_kernel::Context;
use tokio::io::AsyncReadExt;

/// Prints those of its arguments that are not on the `PATH`.
const FIND_MISSING: &str = r#"for each; do command -v "$each" >/dev/null || echo "$each"; done"#;

#[derive(clap::Args)]
pub(crate) struct Arguments {}

/// Exits with 1 if something needs the user's attention.
pub(crate) async fn run(ctx: &Context, _: Arguments) -> Result<u8> {
    let checks = [
        ("dsh", Ok(env!("CARGO_PKG_VERSION").to_owned())),
        ("folders", folders(ctx)),
        ("model", model(ctx)),
        ("sandbox", sandbox(ctx).await),
        ("programs", programs(ctx).await),
    ];
    for (name, outcome) in &checks {
        let (mark, text) = match outcome {
            Ok(text) => ("ok", text.clone()),
            Err(error) => ("FIX", format!("{error:#}")),
        };
        println!("{mark:<4}{name:<10}{}", text.replace('\n', &format!("\n{:14}", "")));
    }
    Ok(checks.iter().any(|(_, outcome)| outcome.is_err()).into())
}

fn folders(ctx: &Context) -> Result<String> {
    let Home { config, data } = &*ctx.require::<Home>()?;
    let stored = data.ancestors().find(|folder| folder.exists()).unwrap_or(data);
    if let Err(error) = tempfile::tempfile_in(stored) {
        bail!("cannot write in {}: {error}; set DSH_HOME to a folder of yours", stored.display());
    }
    Ok(format!("settings in {}\nsessions and keys in {}", config.display(), data.display()))
}

fn model(ctx: &Context) -> Result<String> {
    let llm = ctx.require::<Llm>()?;
    let config = llm.default_config(ctx)?;
    let adapter = llm.adapter(ctx, &config.provider)?;
    let endpoint = adapter.endpoint().map(|origin| format!(" at {origin}")).unwrap_or_default();
    let route = format!("{}/{}{endpoint}", config.provider, config.model);
    let Some(name) = adapter.route().credential else { return Ok(route) };
    let credentials = ctx.require::<dyn Credentials>()?;
    let source = match credentials.get(&name)? {
        None if adapter.route().ready => return Ok(route),
        None => bail!("{route} has no key; run `dsh login {}`, or set {name}", config.provider),
        Some(key) if std::env::var(&name).is_ok_and(|set| set.trim() == key) => {
            "the environment".to_owned()
        }
        Some(_) => credentials.path().display().to_string(),
    };
    Ok(format!("{route}\n{name} from {source}"))
}

async fn sandbox(ctx: &Context) -> Result<String> {
    let report = ctx.require::<dyn Subprocess>()?.sandbox().await?;
    let place = if ctx.require::<dyn Disk>()?.is_local() { "" } else { " on the remote machine" };
    let gaps: String = report.gaps.iter().map(|gap| format!("\n{gap}")).collect();
    match report.backend {
        Some(backend) => Ok(format!("{backend}{place}{gaps}")),
        None => bail!("none works{place}, so each command needs approval{gaps}"),
    }
}

/// Asks the machine where work happens. Language servers are optional.
async fn programs(ctx: &Context) -> Result<String> {
    let servers = ctx.lookup::<dyn Lsp>().map(|lsp| lsp.programs()).unwrap_or_default();
    let argv =
        ["bash", "-c", FIND_MISSING, "bash"].map(str::to_owned).into_iter().chain(servers.clone());
    let spec =
        Spawn { argv: argv.collect(), cwd: "/".into(), stdio: Stdio::Merged, ..Spawn::default() };
    let (mut process, mut output) =
        (ctx.require::<dyn Subprocess>()?.spawn(spec).await?, String::new());
    process.stdout.read_to_string(&mut output).await?;
    let (missing, found): (Vec<_>, Vec<_>) =
        servers.into_iter().partition(|server| output.lines().any(|line| line == server));
    let mut text = ["bash".to_owned()].into_iter().chain(found).collect::<Vec<_>>().join(", ");
    if !missing.is_empty() {
        text += &format!("\noptional language servers not on the PATH: {}", missing.join(", "));
    }
    Ok(text)
}
