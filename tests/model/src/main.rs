//! The scripted model for tests in other languages. Prints its URL, and serves until stdin closes.
//! `POST /script` adds replies, `POST /release/NAME` ends a hold, `GET /requests` lists bodies.

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    println!("{}", dsh_test_model::ScriptedModel::start().await?.url);
    tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await?;
    Ok(())
}
