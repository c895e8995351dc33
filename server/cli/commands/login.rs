//! `dsh login`.

use std::io::{IsTerminal, Read};

use anyhow::{Context as _, Result, bail};
use dsh_core::credentials::Credentials;
use dsh_core::llm::Llm;
use dsh_kernel::{Context, suggest};

const MAX_KEY_BYTES: u64 = 16 << 10;

/// The key is typed at a prompt or piped in. It is never an argument, which other users could see.
#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A provider such as `anthropic`, or a key's name such as MY_API_KEY
    provider: Option<String>,
    /// Delete the stored key
    #[arg(long)]
    remove: bool,
}

pub(crate) async fn run(ctx: &Context, arguments: Arguments) -> Result<u8> {
    let credentials = ctx.require::<dyn Credentials>()?;
    let (name, path) = (key_name(ctx, arguments.provider)?, credentials.path());
    if arguments.remove {
        match credentials.remove(&name)? {
            true => println!("Removed {name} from {}.", path.display()),
            false => println!("There was no {name} in {}.", path.display()),
        }
    } else {
        let prompt = format!("Paste {name} (it will not show): ");
        let key = tokio::task::spawn_blocking(move || read_key(&prompt)).await?;
        credentials.set(&name, &key.context("cannot read the key")?)?;
        println!("Stored {name} in {}.", path.display());
    }
    if std::env::var(&name).is_ok_and(|key| !key.trim().is_empty()) {
        println!("{name} is also set in the environment, which comes first.");
    }
    Ok(0)
}

/// There is no default, since a key stored for the wrong provider would be sent to it.
fn key_name(ctx: &Context, choice: Option<String>) -> Result<String> {
    let routes = ctx.require::<Llm>()?.routes(ctx);
    let keyed = routes.iter().filter(|route| route.credential.is_some());
    let providers: Vec<_> = keyed.map(|route| route.provider.as_str()).collect();
    let choice = choice.with_context(|| {
        format!("say whose key it is: `dsh login PROVIDER`, with one of {}", providers.join(", "))
    })?;
    if let Some(route) = routes.iter().find(|route| route.provider == choice) {
        return route.credential.clone().with_context(|| format!("`{choice}` needs no key"));
    }
    let is_upper_case = !choice.contains(|letter: char| letter.is_lowercase() || letter == '-');
    if is_upper_case || routes.iter().any(|route| route.credential.as_ref() == Some(&choice)) {
        return Ok(choice);
    }
    // The argument may be the key itself, so it is not repeated.
    bail!(
        "that is no provider{}. Name one of {}, or a key's name in capitals; the key itself is asked for afterwards",
        suggest(&choice, &providers),
        providers.join(", ")
    )
}

fn read_key(prompt: &str) -> std::io::Result<String> {
    if std::io::stdin().is_terminal() {
        return rpassword::prompt_password(prompt);
    }
    let mut bytes = Vec::new();
    std::io::stdin().take(MAX_KEY_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_KEY_BYTES {
        return Err(std::io::Error::other("the input is over the limit of 16 KiB"));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
