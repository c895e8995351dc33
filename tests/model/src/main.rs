//! The scripted model for tests in other languages. Prints its URL, and serves until stdin closes.
//! `POST /script` adds replies, `POST /release/NAME` ends a hold, `GET /requests` lists bodies.
//! With `--timed`, it serves benchmarks instead; see [`dsh_test_model::timed`].

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let url = match std::env::args().nth(1).as_deref() {
        None => dsh_test_model::ScriptedModel::start().await?.url,
        #[cfg(unix)]
        Some("--timed") => dsh_test_model::timed::start().await?,
        Some(other) => anyhow::bail!("`{other}` is unknown; the only option is `--timed`"),
    };
    println!("{url}");
    tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await?;
    Ok(())
}
