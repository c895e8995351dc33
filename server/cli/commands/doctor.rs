//! `dsh doctor`.

#[derive(clap::Args)]
pub(crate) struct Arguments {}

pub(crate) async fn run(_: &dsh_kernel::Context, _: Arguments) -> anyhow::Result<u8> {
    anyhow::bail!("this build has no `dsh doctor`")
}
