//! Serves one client on standard input and output, and ends the process with it.

use std::io::IsTerminal;

use anyhow::Result;
use dsh_core::launch::{Flags, Launch};
use dsh_kernel::{Context, NoConfig, Plugin, Service};
use dsh_wire::{Connection, Framing};

use crate::client::Client;
use crate::dispatch::Dispatcher;
use crate::trace::traced;

const ON_A_TERMINAL: &str = "\
Without a task, dsh serves an editor over stdin and stdout, and this is a terminal.

  dsh \"fix the failing test\"   run one task in this folder
  dsh --profile web            chat in a browser
  dsh --profile demo           watch a task, with no key
  dsh --help                   everything else";

/// Needs nothing that can reload, since an editor never sends `initialize` twice.
pub(crate) struct StdioServer;

impl Plugin for StdioServer {
    const NAME: &'static str = "stdio-server";
    const NEEDS: &'static [&'static str] = &[Launch::KEY];
    type Config = NoConfig;

    async fn apply(ctx: &Context, _: NoConfig) -> Result<()> {
        let framing =
            |flags: &Flags| if flags.line_framing { Framing::Lines } else { Framing::Headers };
        serve_stdio(ctx, framing, |ctx, connection| async move {
            let client = Client::new(&ctx, connection.peer())?;
            crate::config_diagnostics::publish_to(&client)?;
            Ok(connection.serve(Dispatcher::new(client)?).await?)
        })
    }
}

/// Once the tree is ready, hands stdio to `serve`, and exits when that returns.
pub(crate) fn serve_stdio<F>(
    ctx: &Context,
    framing: fn(&Flags) -> Framing,
    serve: impl FnOnce(Context, Connection) -> F + Send + 'static,
) -> Result<()>
where
    F: Future<Output = Result<()>> + Send,
{
    ctx.get::<Launch>()?.flags.refuse_task()?;
    Launch::open_door(ctx, 1, move |ctx, flags| async move {
        if std::io::stdin().is_terminal() {
            eprintln!("{ON_A_TERMINAL}");
            return Ok(2);
        }
        let connection = Connection::over(tokio::io::stdin(), tokio::io::stdout(), framing(&flags));
        serve(ctx, traced(connection)?).await.map(|()| 0)
    })
}
