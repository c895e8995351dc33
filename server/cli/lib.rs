//! The launcher: reads the flags, composes the rows, boots them, and stops them in order.

mod arguments;
mod boot;
mod commands;
mod embedded;
mod logging;
mod reload;
mod signals;

pub use boot::{App, Setup, catalog};

use std::time::Duration;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use dsh_core::launch::print;
use dsh_kernel::compose;

use arguments::{Arguments, Command};
use signals::{Signals, TERMINATED};

const STOP_DEADLINE: Duration = Duration::from_secs(5);
const MAX_WORKERS: usize = 4;

pub fn main() -> ! {
    let code = run(Arguments::parse()).unwrap_or_else(|error| {
        eprintln!("dsh: {error:#}");
        2
    });
    std::process::exit(code.into())
}

fn run(arguments: Arguments) -> Result<u8> {
    logging::start(arguments.log_file.as_deref())?;
    let setup = || arguments.setup(boot::home()?);
    let text = match &arguments.command {
        Some(Command::Schema) => format!("{:#}\n", dsh_protocol::schema()),
        Some(Command::Plugin(action)) => commands::plugin::run(&setup()?, action)?,
        Some(Command::Completions { shell }) => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Arguments::command(), "dsh", &mut script);
            String::from_utf8(script)?
        }
        _ if arguments.dump_config => compose::dump(&setup()?.rows(&catalog())?)?,
        _ if arguments.dump_default_config => compose::dump(&setup()?.default_rows()?)?,
        _ => {
            #[cfg(unix)]
            allow_more_open_files();
            let workers =
                std::thread::available_parallelism().map_or(1, usize::from).min(MAX_WORKERS);
            let runtime = tokio::runtime::Builder::new_multi_thread()
                .worker_threads(workers)
                .enable_all()
                .build()?;
            let setup = setup()?;
            let code = runtime.block_on(serve(setup, arguments.command));
            // Dropping the runtime would wait for the thread that reads stdin.
            std::mem::forget(runtime);
            return code;
        }
    };
    print(&text).map(|()| 0)
}

/// Each open session holds its log, and the usual soft limit is 256 or 1,024.
#[cfg(unix)]
fn allow_more_open_files() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    const WANTED: u64 = 10_240;
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let current = current.map(|current| current.max(WANTED).min(maximum.unwrap_or(u64::MAX)));
    setrlimit(Resource::Nofile, Rlimit { current, maximum }).ok();
}

async fn serve(setup: Setup, command: Option<Command>) -> Result<u8> {
    let mut signals = Signals::listen()?;
    let has_task = command.is_some() || setup.profile == "headless";
    let app = setup.boot(catalog()).await?;
    let work = async {
        match command {
            // Front doors wait for `ready`, so housekeeping has the services without them.
            Some(command) => commands::run(&app.ctx, command).await,
            None => {
                app.launch.ready.set(()).ok();
                Ok(app.launch.exit_code().await)
            }
        }
    };
    let code = tokio::select! {
        biased;
        // Being told to stop is how a server ends, but it leaves a task unfinished.
        code = signals.next() => Ok(if code == TERMINATED && !has_task { 0 } else { code }),
        code = work => code,
    };
    tokio::select! {
        () = app.stop() => {}
        () = tokio::time::sleep(STOP_DEADLINE) => tracing::error!("gave up waiting for plugins to stop"),
        code = signals.next() => return Ok(code),
    }
    code
}
